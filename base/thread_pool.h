#ifndef KVHAUL_BASE_THREAD_POOL_H_
#define KVHAUL_BASE_THREAD_POOL_H_

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"

namespace kvhaul {

// Runs tasks in order, on threads that start only when needed. The destructor finishes them all.
class ThreadPool {
 public:
  ThreadPool(const char* name, int max_threads) : name_(name), max_threads_(max_threads) {}

  ~ThreadPool() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void Run(absl::AnyInvocable<void()> task) {
    {
      const std::scoped_lock lock(mutex_);
      tasks_.push_back(std::move(task));
      if (tasks_.size() > idle_ && threads_.size() < max_threads_) {
        threads_.emplace_back([this] { Work(); });
      }
    }
    wake_.notify_one();
  }

 private:
  void Work() {
    pthread_setname_np(pthread_self(), name_);
    while (absl::AnyInvocable<void()> task = Next()) task();
  }

  absl::AnyInvocable<void()> Next() {
    std::unique_lock lock(mutex_);
    ++idle_;
    wake_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    --idle_;
    if (tasks_.empty()) return nullptr;
    absl::AnyInvocable<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  const char* name_;
  size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<absl::AnyInvocable<void()>> tasks_;
  size_t idle_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace kvhaul

#endif  // KVHAUL_BASE_THREAD_POOL_H_
