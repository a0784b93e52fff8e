#include "bindings/common.hpp"

#include <chrono>
#include <future>
#include <system_error>
#include <thread>

namespace shtarkov::bindings {
namespace {
std::vector<void (*)(py::module_&)>& registered() {
  static std::vector<void (*)(py::module_&)> binders;
  return binders;
}

constexpr std::chrono::milliseconds signal_interval(50);
constexpr std::size_t room_for_threads = 2 << 20;  // bytes; far more than that data takes

// A daemon thread that asks for the GIL while the interpreter exits is ended by unwinding its
// stack. That aborts inside a destructor such as gil_scoped_release's, and would free Python
// objects without the GIL. So the thread sets `stop` and sleeps, as it does from Python 3.14 on.
void without_gil(std::atomic<bool>& stop, const std::function<void()>& work) {
  struct SleepIfEnded {
    std::atomic<bool>* stop;
    ~SleepIfEnded() {
      if (stop) *stop = true;
      while (stop) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  };
  std::exception_ptr failure;
  PyThreadState* const state = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  SleepIfEnded guard{&stop};
  PyEval_RestoreThread(state);
  guard.stop = nullptr;
  if (failure) std::rethrow_exception(failure);
}
}  // namespace

Registration::Registration(void (*bind)(py::module_&)) { registered().push_back(bind); }

const double* sized(const OptionalArray& values, Index size) {
  if (values && values->size() != size) throw py::value_error("an array does not fit its rows");
  return values ? values->data() : nullptr;
}

Rows<double> view(const Array& X, const OptionalArray& counts) {
  return {X.data(), X.shape(0), int(X.shape(1)), sized(counts, X.shape(0))};
}

Design view(const DesignArrays& arrays) {
  const auto& [X, metric, ball, counts, row_error, resolves_ties, source] = arrays;
  const Rows<double> rows = view(X, counts);
  Design design(rows.entries, rows.size, {sized(metric, rows.columns), rows.columns, ball},
                rows.counts);
  design.row_error = row_error;
  design.resolves_ties = resolves_ties;
  if (source) {
    const auto& [given, intercept, metric_root, given_ball, nearly_redundant, near_ties] = *source;
    design.source = {sized(given, rows.size * given.shape(1)),
                     int(given.shape(1)),
                     intercept,
                     metric_root,
                     given_ball,
                     nearly_redundant,
                     near_ties};
  }
  return design;
}

DatasetView::DatasetView(const py::handle& data) {
  const auto keep = [&](const py::handle& owner, const char* name) {
    return arrays_.emplace_back(owner.attr(name).cast<OptionalArray>());
  };
  const py::object scaling = data.attr("scaling");
  static_cast<Rows&>(*this) = view(keep(data, "X").value(), keep(data, "counts"));
  intercept = data.attr("intercept").cast<bool>();
  centre = sized(keep(scaling, "centre"), columns);
  factor = sized(keep(scaling, "factor"), columns);
  largest_row_norm = scaling.attr("largest_row_norm").cast<double>();
  labels = sized(keep(data, "labels"), size);
  offsets = sized(keep(data, "offsets"), size);
  row_error = data.attr("row_error").cast<double>();
}

void run_released(int threads, const std::function<void()>& work) {
  std::atomic<bool> stop = false;
  if (threads == 0) return without_gil(stop, work);
  // glibc ends the process if a new thread has no room for its local data. This throws first.
  void* volatile room = ::operator new(room_for_threads);
  ::operator delete(room);
  // A new thread leaves this one free to watch for signals. It also gets a new OpenMP pool: GNU
  // OpenMP hangs in a forked child that reuses the pool of the thread which forked.
  auto finished = std::async(std::launch::async, [&] {
    const StopScope scope(&stop);
    work();
  });
  for (;;) {
    auto status = std::future_status::timeout;
    without_gil(stop, [&] { status = finished.wait_for(signal_interval); });
    if (status == std::future_status::ready) return finished.get();
    if (PyErr_CheckSignals() != 0) {
      const py::error_already_set signal;
      stop = true;
      without_gil(stop, [&] { finished.wait(); });
      throw signal;
    }
  }
}

// Left alone, these would read "std::bad_alloc" and "Resource temporarily unavailable".
static void explain_exhaustion(std::exception_ptr failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError,
                    "this call ran out of memory: allow the process more, or use a smaller table");
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::resource_unavailable_try_again) throw;
    PyErr_SetString(PyExc_MemoryError,
                    "this call could not start a thread: allow the process more memory or threads");
  }
}

PYBIND11_MODULE(SHTARKOV_MODULE, module) {
  py::register_local_exception_translator(explain_exhaustion);
  module.def("available_threads", &available_threads);
  for (auto bind : registered()) bind(module);
}

}  // namespace shtarkov::bindings
