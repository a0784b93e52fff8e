// What every binding shares: array views, registration, and running without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <functional>
#include <optional>
#include <tuple>
#include <vector>

#include "data/dataset.hpp"
#include "data/design.hpp"

namespace shtarkov::bindings {

namespace py = pybind11;
using namespace py::literals;

template <class T>
using ArrayOf = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Array = ArrayOf<double>;
using OptionalArray = std::optional<Array>;

// The entries of an array that must have `size` of them, or null for None.
const double* sized(const OptionalArray& values, Index size);
Rows<double> view(const Array& X, const OptionalArray& counts);

// Python's Source and Design, field by field.
using SourceArrays = std::tuple<Array, bool, double, bool, bool, bool>;
using DesignArrays =
    std::tuple<Array, Array, bool, OptionalArray, double, bool, std::optional<SourceArrays>>;
Design view(const DesignArrays& design);

// A view of Python's Dataset, which keeps its arrays alive.
struct DatasetView : Dataset {
  explicit DatasetView(const py::handle& data);

 private:
  std::vector<OptionalArray> arrays_;
};

// Hands the memory of `values` to NumPy.
template <class T>
ArrayOf<T> to_array(std::vector<T>&& values, std::vector<py::ssize_t> shape) {
  auto* owned = new std::vector<T>(std::move(values));
  const py::capsule owner(owned, [](void* held) { delete static_cast<std::vector<T>*>(held); });
  return ArrayOf<T>(std::move(shape), owned->data(), owner);
}

// Calls work() with the GIL released. `threads` is the caller's argument of that name: 0 marks
// brief serial work, which runs on this thread; any other work can be interrupted by Ctrl-C.
void run_released(int threads, const std::function<void()>& work);

// A file adds its functions to the module by defining one of these.
struct Registration {
  explicit Registration(void (*bind)(py::module_&));
};

}  // namespace shtarkov::bindings
