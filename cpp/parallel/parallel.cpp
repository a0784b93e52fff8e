#include "parallel/parallel.hpp"

#include <algorithm>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#if defined(_OPENMP)
#include <omp.h>
#include <pthread.h>
#endif

namespace shtarkov {
namespace {
thread_local const std::atomic<bool>* stop_flag = nullptr;

// OpenMP ends the process if it cannot start a thread, as under a limit on memory. So before this
// thread's pool grows, the same number of threads are tried.
[[maybe_unused]] int startable(int threads) {
#if defined(KMP_VERSION_MAJOR)
  // LLVM's OpenMP shares its threads among callers, and scikit-learn turns off its handler for
  // forks. A child would then wait for threads that only its parent has.
  static bool forked = false;
  [[maybe_unused]] static const int handler =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
  if (forked) return 1;
#endif
  thread_local int pool = 1;
  std::vector<std::thread> tried;
  tried.reserve(std::max(threads - pool, 0));
  try {
    for (; pool < threads; ++pool) tried.emplace_back([] {});
  } catch (const std::system_error&) {
  }
  for (std::thread& thread : tried) thread.join();
  return std::min(pool, threads);
}
}  // namespace

StopScope::StopScope(const std::atomic<bool>* flag) : outer_(std::exchange(stop_flag, flag)) {}
StopScope::~StopScope() { stop_flag = outer_; }

void throw_if_stopped() {
  if (stop_flag && stop_flag->load(std::memory_order_relaxed)) throw Stopped{};
}

int available_threads() {
#if defined(_OPENMP)
  return omp_get_max_threads();
#else
  return 1;
#endif
}

void parallel_for(Index count, [[maybe_unused]] int threads,
                  const std::function<void(Index)>& task) {
#if defined(_OPENMP)
  threads = int(std::min<Index>(threads, count));
  if (threads > 1 && (threads = startable(threads)) > 1) {
    const std::atomic<bool>* flag = stop_flag;
    std::atomic<bool> failed = false;
    std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (Index i = 0; i < count; ++i) {
      if (failed.load(std::memory_order_relaxed)) continue;
      try {
        const StopScope scope(flag);
        throw_if_stopped();
        task(i);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  for (Index i = 0; i < count; ++i) {
    throw_if_stopped();
    task(i);
  }
}

void parallel_ranges(Index count, Index length, int threads,
                     const std::function<void(Index, Index)>& task) {
  parallel_for((count + length - 1) / length, threads,
               [&](Index k) { task(k * length, std::min(count, (k + 1) * length)); });
}

}  // namespace shtarkov
