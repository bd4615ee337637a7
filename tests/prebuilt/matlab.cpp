// Plays MATLAB: loads a prebuilt MEX file, and calls it as the package's M functions do. `check` runs it.
//
//   matlab MEX_FILE give host|gpu              exports arrays under names, and ends
//   matlab MEX_FILE take host|gpu ROUTE        imports, sums and releases what `give` left
//   matlab MEX_FILE no-gpu CAUSE               host arrays work, and a gpuArray is refused for that cause
//   matlab MEX_FILE refuses IDENTIFIER CAUSE   every call fails so
#include "standin.hpp"

#include <algorithm>
#include <complex>
#include <cstdio>
#include <cstring>
#include <stdexcept>

extern "C" {
#include "../mxgpu/standin.h"
}

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#define EXPECT(condition) expect(condition, "line " + std::to_string(__LINE__) + ": " #condition)
#define OF_GPU_LIBRARY(name) symbol<decltype(name)>(gpu_library(), #name)

namespace {

using Inputs = std::vector<mxArray *>;
using Complex = std::complex<float>;

void expect(bool holds, const std::string &failure) {
  if (!holds)
    throw std::runtime_error(failure);
}

#ifdef _WIN32

// With no flag, the MEX file's own folder is not searched for what it imports.
void *load(const char *file) {
  void *library = LoadLibraryA(file);
  expect(library, "Invalid MEX-file: Windows error " + std::to_string(GetLastError()));
  return library;
}

void *address_of(void *library, const char *name) {
  return reinterpret_cast<void *>(GetProcAddress(static_cast<HMODULE>(library), name));
}

void *gpu_library() {
  void *library = GetModuleHandleA("gpumexbinder.dll");
  return library && address_of(library, "mxgpu_download") ? library : GetModuleHandleA("gpu.dll");
}

#else

void *load(const char *file) {
  void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
  if (!library)
    throw std::runtime_error(std::string("Invalid MEX-file: ") + dlerror());
  return library;
}

void *address_of(void *library, const char *name) { return dlsym(library, name); }
void *gpu_library() { return dlopen("libmwgpu.so", RTLD_NOW | RTLD_NOLOAD); } // its SONAME, under either name

#endif

template <class Function> Function *symbol(void *library, const char *name) {
  void *address = library ? address_of(library, name) : nullptr;
  expect(address, std::string(name) + " is not loaded");
  return reinterpret_cast<Function *>(address);
}

decltype(mexFunction) *gateway;

mxArray *text(const char *letters) { return mxCreateString(letters); }

mxArray *keys(const Inputs &items) {
  mxArray *cells = mxCreateCellMatrix(1, items.size());
  cells->cells = items;
  return cells;
}

mxArray *call(const char *command, Inputs inputs) {
  inputs.insert(inputs.begin(), text(command));
  mxArray *outputs[2] = {};
  gateway(2, outputs, static_cast<int>(inputs.size()), const_cast<const mxArray **>(inputs.data()));
  if (mxGetScalar(outputs[0]) == 0)
    return outputs[1];
  mxArray *id = outputs[0];
  inputs.insert(inputs.begin(), id);
  do
    gateway(2, outputs, static_cast<int>(inputs.size()), const_cast<const mxArray **>(inputs.data()));
  while (mxGetScalar(outputs[0]) != 0);
  gateway(0, nullptr, 1, const_cast<const mxArray **>(&id));
  return outputs[1];
}

void expect_error(const std::string &identifier, const std::string &cause, const char *command,
                  const Inputs &inputs) {
  try {
    call(command, inputs);
  } catch (const MatlabError &error) {
    return expect(error.identifier == identifier && error.message.find(cause) != std::string::npos,
                  "expected " + identifier + " naming \"" + cause + "\", got [" + error.identifier + "] " +
                      error.message);
  }
  expect(false, "expected " + identifier + " from " + command);
}

// Large enough that a gpuArray's export stays on its GPU. No element's two parts are equal.
mxArray *sample(float factor) {
  size_t dims[] = {512, 256, 3};
  mxArray *array = mxCreateUninitNumericArray(3, dims, mxSINGLE_CLASS, mxCOMPLEX);
  auto *elements = static_cast<Complex *>(mxGetData(array));
  for (size_t i = 0; i < mxGetNumberOfElements(array); i++)
    elements[i] = factor * Complex(static_cast<float>(i % 1000), -1 - static_cast<float>(i % 7));
  return array;
}

mxArray *gather(const mxArray *array) {
  const mxgpu_storage *storage =
      OF_GPU_LIBRARY(mxgpu_storage_find)(mxGetScalar(mxGetProperty(array, 0, "Id")));
  mxArray *host = mxCreateUninitNumericArray(storage->ndims, const_cast<size_t *>(storage->dims),
                                             storage->class_id, storage->complexity);
  OF_GPU_LIBRARY(mxgpu_download)(mxGetData(host), storage->data, storage->size_bytes);
  return host;
}

void expect_array(const mxArray *got, const mxArray *wanted, bool on_gpu) {
  EXPECT(mxIsClass(got, "gpuArray") == on_gpu);
  if (on_gpu)
    got = gather(got);
  EXPECT(got->class_id == wanted->class_id && got->is_complex == wanted->is_complex);
  EXPECT(got->dims == wanted->dims);
  EXPECT(got->bytes == wanted->bytes);
}

mxArray *by_way_of_an_export(mxArray *array, const char *location) {
  mxArray *ticket = call("exportArray", {array, text("Lifetime"), text("process")});
  return call("importArray",
              {ticket, text("Location"), text(location), text("Release"), mxCreateLogicalScalar(true)});
}

void give(bool on_gpu) {
  for (const auto &[name, factor] : {std::pair{"one", 1.0F}, {"two", 2.0F}}) {
    mxArray *array = on_gpu ? by_way_of_an_export(sample(factor), "gpu") : sample(factor);
    expect_array(array, sample(factor), on_gpu);
    call("exportArray", {array, text("Name"), text(name)});
  }
  EXPECT(mexIsLocked());
}

// MATLAB's own error, from below the gateway's frames, must leave no wrapper behind.
void fail_while_holding_a_wrapper() {
  OF_GPU_LIBRARY(mxgpu_set_hook)("mxGPUGetData", "test:thrown");
  expect_error("test:thrown", "hook", "importArray", {text("one")});
  EXPECT(OF_GPU_LIBRARY(mxgpu_wrapper_count)() == 0);
}

// A struct array with text, a cell, and a field that was never assigned, which MATLAB leaves NULL.
void add_a_tree_to_itself(bool on_gpu) {
  const char *fields[] = {"name", "data"};
  mxArray *tree = mxCreateStructMatrix(2, 1, 2, fields);
  mxArray *array = on_gpu ? by_way_of_an_export(sample(1), "gpu") : sample(1);
  tree->cells = {text("first"), keys({array, mxCreateDoubleScalar(2)}), text(""), nullptr};
  mxArray *ticket = call("exportArray", {tree});
  const mxArray *sum = call("sum", {keys({ticket, ticket}), text("Release"), mxCreateLogicalScalar(true)});
  EXPECT(mxIsStruct(sum) && sum->dims == tree->dims && sum->fields == tree->fields);
  expect_array(sum->cells[0], text("first"), false);
  expect_array(mxGetCell(sum->cells[1], 0), sample(2), on_gpu);
  expect_array(mxGetCell(sum->cells[1], 1), mxCreateDoubleScalar(4), false);
  expect_array(sum->cells[2], text(""), false);
  expect_array(sum->cells[3], mxCreateDoubleMatrix(0, 0, mxREAL), false);
}

void take(bool on_gpu, const std::string &route) {
  EXPECT(mxGetNumberOfElements(call("list", {})) == 2);
  expect_array(call("importArray", {text("two")}), sample(2), on_gpu);
  EXPECT(mxArrayToUTF8String(mxGetCell(call("lastRoutes", {}), 0)) == route);
  expect_array(call("importArray", {text("one"), text("Location"), text("host")}), sample(1), false);
  if (on_gpu)
    fail_while_holding_a_wrapper();

  // A product mixes the parts, so it is right only if both sides take them for interleaved.
  mxArray *product = sample(1);
  auto *elements = static_cast<Complex *>(mxGetData(product));
  std::for_each_n(elements, mxGetNumberOfElements(product),
                  [](Complex &element) { element *= 2.0F * element; });
  mxArray *both = keys({text("one"), text("two")});
  expect_array(call("reduce", {text("prod"), both}), product, on_gpu);

  expect_array(call("sum", {both, text("Release"), mxCreateLogicalScalar(true)}), sample(3), on_gpu);
  expect_error("gpuferry:notFound", "one", "importArray", {text("one")});
  expect_error("gpuferry:timeout", "0.2 s", "importArray",
               {text("one"), text("Timeout"), mxCreateDoubleScalar(0.2)});
  expect_array(by_way_of_an_export(mxCreateLogicalScalar(true), "host"), mxCreateLogicalScalar(true), false);
  add_a_tree_to_itself(on_gpu);
  EXPECT(mxIsEmpty(call("list", {})));
  EXPECT((gpu_library() != nullptr) == on_gpu); // host arrays never load it
}

void lack_a_gpu(const std::string &cause) {
  mxArray *ticket = call("exportArray", {sample(1), text("Lifetime"), text("process")});
  expect_error("gpuferry:noGpu", cause, "importArray", {ticket, text("Location"), text("gpu")});
  expect_array(call("importArray", {ticket, text("Release"), mxCreateLogicalScalar(true)}), sample(1), false);
}

void run(const std::vector<std::string> &arguments) {
  void *file = load(arguments.at(0).c_str());
  unsigned release = 0;
  unsigned api = 0;
  symbol<void(unsigned *, unsigned *)>(file, "mexfilerequiredapiversion")(&release, &api);
  EXPECT(release == 0x2018a && api == 0x08000000);
  gateway = symbol<decltype(mexFunction)>(file, "mexFunction");

  const std::string &scene = arguments.at(1);
  if (scene == "give")
    give(arguments.at(2) == "gpu");
  else if (scene == "take")
    take(arguments.at(2) == "gpu", arguments.at(3));
  else if (scene == "no-gpu")
    lack_a_gpu(arguments.at(2));
  else if (scene == "refuses")
    for (const char *command : {"list", "lastRoutes"})
      expect_error(arguments.at(2), arguments.at(3), command, {});
  else
    expect(false, "there is no scene " + scene);
  standin_exit();
}

} // namespace

int main(int count, char **arguments) {
  try {
    run({arguments + 1, arguments + count});
    return 0;
  } catch (const MatlabError &error) {
    std::fprintf(stderr, "[%s] %s\n", error.identifier.c_str(), error.message.c_str());
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  return 1;
}
