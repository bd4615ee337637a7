// A stand-in for MATLAB's libmx. It frees no array by itself, since its processes are short.
#include "standin.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace {

struct Class {
  const char *name;
  size_t element_bytes;
};

// In the order of their numbers. The only opaque class is gpuArray.
constexpr Class classes[] = {{"unknown", 0},
                             {"cell", 0},
                             {"struct", 0},
                             {"logical", 1},
                             {"char", 2},
                             {"void", 0},
                             {"double", 8},
                             {"single", 4},
                             {"int8", 1},
                             {"uint8", 1},
                             {"int16", 2},
                             {"uint16", 2},
                             {"int32", 4},
                             {"uint32", 4},
                             {"int64", 8},
                             {"uint64", 8},
                             {"function_handle", 0},
                             {"gpuArray", 0}};

mxArray *create(mxClassID class_id, std::vector<mwSize> dims, mxComplexity complexity = mxREAL) {
  auto *array = new mxArray{class_id, std::move(dims), complexity == mxCOMPLEX};
  array->bytes.resize(mxGetNumberOfElements(array) * classes[class_id].element_bytes *
                      (array->is_complex ? 2 : 1));
  return array;
}

// The tests' text is ASCII.
std::string text_of(const mxArray *array) {
  return {mxGetChars(array), mxGetChars(array) + mxGetNumberOfElements(array)};
}

} // namespace

void *mxMalloc(size_t size) { return std::malloc(size); }
void *mxCalloc(size_t count, size_t size) { return std::calloc(count, size); }
void mxFree(void *memory) { std::free(memory); }
void mxDestroyArray(mxArray *array) { delete array; }
double mxGetInf() { return std::numeric_limits<double>::infinity(); }
double mxGetNaN() { return std::numeric_limits<double>::quiet_NaN(); }

mxArray *mxCreateUninitNumericArray(size_t ndim, size_t *dims, mxClassID class_id, mxComplexity complexity) {
  mxArray *array = create(class_id, {dims, dims + ndim}, complexity);
  std::fill(array->bytes.begin(), array->bytes.end(), '?');
  return array;
}

mxArray *mxCreateDoubleMatrix(mwSize m, mwSize n, mxComplexity complexity) {
  return create(mxDOUBLE_CLASS, {m, n}, complexity);
}

mxArray *mxCreateDoubleScalar(double value) {
  mxArray *array = create(mxDOUBLE_CLASS, {1, 1});
  std::memcpy(array->bytes.data(), &value, sizeof value);
  return array;
}

mxArray *mxCreateLogicalArray(mwSize ndim, const mwSize *dims) {
  return create(mxLOGICAL_CLASS, {dims, dims + ndim});
}

mxArray *mxCreateLogicalScalar(bool value) {
  mxArray *array = create(mxLOGICAL_CLASS, {1, 1});
  array->bytes[0] = static_cast<char>(value);
  return array;
}

mxArray *mxCreateString(const char *text) {
  const size_t length = std::strlen(text);
  mxArray *array = create(mxCHAR_CLASS, {length > 0, length});
  std::copy_n(text, length, mxGetChars(array));
  return array;
}

mxArray *mxCreateCellArray(mwSize ndim, const mwSize *dims) {
  mxArray *array = create(mxCELL_CLASS, {dims, dims + ndim});
  array->cells.resize(mxGetNumberOfElements(array));
  return array;
}

mxArray *mxCreateStructArray(mwSize ndim, const mwSize *dims, int field_count, const char **fields) {
  mxArray *array = create(mxSTRUCT_CLASS, {dims, dims + ndim});
  array->fields.assign(fields, fields + field_count);
  array->cells.resize(mxGetNumberOfElements(array) * array->fields.size());
  return array;
}

mxArray *mxCreateCellMatrix(mwSize m, mwSize n) { return mxCreateCellArray(2, std::vector{m, n}.data()); }

mxArray *mxCreateStructMatrix(mwSize m, mwSize n, int field_count, const char **fields) {
  return mxCreateStructArray(2, std::vector{m, n}.data(), field_count, fields);
}

mxClassID mxGetClassID(const mxArray *array) { return array->class_id; }
const char *mxGetClassName(const mxArray *array) { return classes[array->class_id].name; }
bool mxIsClass(const mxArray *array, const char *name) {
  return std::strcmp(mxGetClassName(array), name) == 0;
}
bool mxIsCell(const mxArray *array) { return array->class_id == mxCELL_CLASS; }
bool mxIsStruct(const mxArray *array) { return array->class_id == mxSTRUCT_CLASS; }
bool mxIsChar(const mxArray *array) { return array->class_id == mxCHAR_CLASS; }
bool mxIsDouble(const mxArray *array) { return array->class_id == mxDOUBLE_CLASS; }
bool mxIsLogical(const mxArray *array) { return array->class_id == mxLOGICAL_CLASS; }
bool mxIsNumeric(const mxArray *array) {
  return array->class_id >= mxDOUBLE_CLASS && array->class_id <= mxUINT64_CLASS;
}
bool mxIsComplex(const mxArray *array) { return array->is_complex; }
bool mxIsSparse(const mxArray *) { return false; }
bool mxIsEmpty(const mxArray *array) { return mxGetNumberOfElements(array) == 0; }

mwSize mxGetNumberOfDimensions(const mxArray *array) { return array->dims.size(); }
const mwSize *mxGetDimensions(const mxArray *array) { return array->dims.data(); }
size_t mxGetNumberOfElements(const mxArray *array) { return mxGetM(array) * mxGetN(array); }
size_t mxGetM(const mxArray *array) { return array->dims[0]; }

size_t mxGetN(const mxArray *array) {
  size_t columns = 1;
  for (size_t i = 1; i < array->dims.size(); i++)
    columns *= array->dims[i];
  return columns;
}

void *mxGetData(const mxArray *array) { return const_cast<char *>(array->bytes.data()); }
mxChar *mxGetChars(const mxArray *array) { return static_cast<mxChar *>(mxGetData(array)); }

double mxGetScalar(const mxArray *array) {
  if (!mxIsLogical(array) && !mxIsDouble(array))
    throw MatlabError{"standin:lacking", "the stand-in's mxGetScalar takes a double or a logical"};
  return mxIsLogical(array) ? array->bytes.at(0) : *static_cast<const double *>(mxGetData(array));
}

int mxGetString(const mxArray *array, char *text, mwSize size) {
  if (!mxIsChar(array))
    return 1;
  text[text_of(array).copy(text, size - 1)] = '\0';
  return mxGetNumberOfElements(array) >= size;
}

char *mxArrayToUTF8String(const mxArray *array) {
  const size_t size = mxGetNumberOfElements(array) + 1;
  auto *text = static_cast<char *>(mxCalloc(size, 1));
  mxGetString(array, text, size);
  return text;
}

mxArray *mxGetCell(const mxArray *array, mwIndex index) { return array->cells.at(index); }
void mxSetCell(mxArray *array, mwIndex index, mxArray *value) { array->cells.at(index) = value; }

void mxSetField(mxArray *array, mwIndex index, const char *field, mxArray *value) {
  for (size_t i = 0; i < array->fields.size(); i++)
    if (array->fields[i] == field)
      array->cells.at(index * array->fields.size() + i) = value;
}

int mxGetNumberOfFields(const mxArray *array) { return static_cast<int>(array->fields.size()); }

const char *mxGetFieldNameByNumber(const mxArray *array, int field) {
  return array->fields.at(static_cast<size_t>(field)).c_str();
}

mxArray *mxGetFieldByNumber(const mxArray *array, mwIndex index, int field) {
  return array->cells.at(index * array->fields.size() + static_cast<size_t>(field));
}

void mxSetFieldByNumber(mxArray *array, mwIndex index, int field, mxArray *value) {
  array->cells.at(index * array->fields.size() + static_cast<size_t>(field)) = value;
}

// A gpuArray's one property is Id.
mxArray *mxGetProperty(const mxArray *object, mwIndex, const char *) { return object->cells.at(0); }
