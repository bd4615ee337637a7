#include "types.h"

#include "errors.h"

static const ElementType TYPES[] = {
    [0] = {"unknown", 0, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_BOOL] = {"logical", 1, mxLOGICAL_CLASS, mxREAL},
    [GPUFERRY_I8] = {"int8", 1, mxINT8_CLASS, mxREAL},
    [GPUFERRY_U8] = {"uint8", 1, mxUINT8_CLASS, mxREAL},
    [GPUFERRY_I16] = {"int16", 2, mxINT16_CLASS, mxREAL},
    [GPUFERRY_U16] = {"uint16", 2, mxUINT16_CLASS, mxREAL},
    [GPUFERRY_I32] = {"int32", 4, mxINT32_CLASS, mxREAL},
    [GPUFERRY_U32] = {"uint32", 4, mxUINT32_CLASS, mxREAL},
    [GPUFERRY_I64] = {"int64", 8, mxINT64_CLASS, mxREAL},
    [GPUFERRY_U64] = {"uint64", 8, mxUINT64_CLASS, mxREAL},
    [GPUFERRY_F16] = {"half", 2, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_BF16] = {"bfloat16", 2, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_F32] = {"single", 4, mxSINGLE_CLASS, mxREAL},
    [GPUFERRY_F64] = {"double", 8, mxDOUBLE_CLASS, mxREAL},
    [GPUFERRY_COMPLEX_F32] = {"complex single", 8, mxSINGLE_CLASS, mxCOMPLEX},
    [GPUFERRY_COMPLEX_F64] = {"complex double", 16, mxDOUBLE_CLASS, mxCOMPLEX},
    [GPUFERRY_F8_E3M4] = {"float8_e3m4", 1, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_F8_E4M3] = {"float8_e4m3", 1, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_F8_E4M3B11FNUZ] = {"float8_e4m3b11fnuz", 1, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_F8_E4M3FN] = {"float8_e4m3fn", 1, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_F8_E4M3FNUZ] = {"float8_e4m3fnuz", 1, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_F8_E5M2] = {"float8_e5m2", 1, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_F8_E5M2FNUZ] = {"float8_e5m2fnuz", 1, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_F8_E8M0FNU] = {"float8_e8m0fnu", 1, mxUNKNOWN_CLASS, mxREAL},
    [GPUFERRY_TREE] = {"tree", 0, mxUNKNOWN_CLASS, mxREAL},
};

const ElementType *element_type_of(int32_t type) {
  return &TYPES[type > 0 && (size_t)type < COUNT_OF(TYPES) && TYPES[type].name ? type : 0];
}

static int32_t type_of_class(mxClassID class_id, bool is_complex) {
  for (int32_t type = 1; (size_t)type < COUNT_OF(TYPES) && class_id != mxUNKNOWN_CLASS; type++)
    if (TYPES[type].class_id == class_id && (TYPES[type].complexity == mxCOMPLEX) == is_complex)
      return type;
  fail(GPUFERRY_INVALID_ARGUMENT, "%s can't be shared. Convert the array with single or double",
       is_complex ? "complex integers" : "this underlying class");
}

gpuferry_array array_like(mxClassID class_id, bool is_complex, mwSize ndim, const mwSize *dims) {
  if (ndim > MAX_DIMENSIONS)
    fail(GPUFERRY_LIMIT, "the array has %d dimensions, and the limit is %d", (int)ndim, MAX_DIMENSIONS);
  gpuferry_array array = {.device = GPUFERRY_HOST,
                          .type = type_of_class(class_id, is_complex),
                          .order = GPUFERRY_COLUMN_MAJOR,
                          .ndim = (int32_t)ndim};
  for (mwSize i = 0; i < ndim; i++)
    array.shape[i] = (int64_t)dims[i];
  return array;
}

size_t element_count(const gpuferry_array *array) {
  size_t count = 1;
  for (int32_t i = 0; i < array->ndim; i++)
    count *= (size_t)array->shape[i];
  return count;
}
