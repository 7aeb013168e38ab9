//! How waits are described and which are idle, for stacks that are written as folded text.

use crate::profile::waits::by_place;
use crate::profile::{FrameView, Profile};

const GIL: &str = "PyEval_RestoreThread;pthread_cond_timedwait;[waiting for the GIL]";

fn shown(folded: &str) -> Profile {
    let profile = crate::input::read(folded.as_bytes(), &Default::default()).unwrap();
    profile.view(FrameView::Mixed).into_owned()
}

fn described(stack: &str) -> Option<String> {
    let profile = shown(&format!("{stack} 1"));
    by_place(&profile).pop().map(|row| row.name.replace("app: ", ""))
}

#[test]
fn a_wait_is_described_by_its_script_callers_and_every_state() {
    let script =
        "app;main;run (a/b.py)_[j];PyObject_Call;pay (a/b.py:3)_[j];qsort;key (a/c.py)_[j]";
    assert_eq!(
        described(&format!("{script};{GIL};schedule_[k];[sleeping]")).unwrap(),
        "run (a/b.py) > pay (a/b.py) > key (a/c.py) [waiting for the GIL] [sleeping]"
    );
    assert_eq!(
        described(&format!("{script};execute;fetch;wait;poll;schedule_[k];[sleeping]")).unwrap(),
        "pay (a/b.py) > key (a/c.py) > execute [sleeping]"
    );
    assert_eq!(described("app;main;nap;[sleeping]").unwrap(), "app > main > nap [sleeping]");
    assert_eq!(described(script), None);
    assert_eq!(described(&format!("{script};{GIL}")), None);
}

fn is_idle(stack: &str) -> bool {
    let folded = format!("app;{stack} 1");
    crate::input::read(folded.as_bytes(), &Default::default()).unwrap().idle_stacks()[0]
}

#[test]
fn waits_for_work_are_idle() {
    for stack in [
        "main;pthread_cond_wait;__futex_abstimed_wait_common;futex_wait_[k]",
        "main;__pthread_clockjoin_ex",
        "std::condition_variable::wait(std::unique_lock<std::mutex>&)",
        "libc.so.6+0x12;do_epoll_wait_[k];ep_poll_[k];schedule_[k]",
        "main;__GI___poll",
        "main;__libc_accept;__syscall_cancel;__syscall_cancel_arch",
        "main;waitpid",
        "kthread_[k];worker_thread_[k];schedule_[k];__schedule_[k]",
        "Queue.get (queue.py)_[j];Condition.wait (threading.py)_[j];_PyMutex_LockTimed",
        "Thread.join (threading.py)_[j];Thread._wait_for_tstate_lock (threading.py)_[j];sem_wait",
        "_worker (concurrent/futures/thread.py)_[j];sem_wait",
        "runtime.findRunnable;runtime.stopm;runtime.futex",
        "std::sync::mpmc::list::Channel<T>::recv;std::thread::park;syscall",
        "<std::sys::sync::condvar::futex::Condvar>::wait;syscall",
    ] {
        assert!(is_idle(&format!("{stack};[sleeping]")), "{stack}");
    }
    assert!(is_idle("pthread_cond_wait;[futex];[woken by app];pthread_mutex_unlock_[w]"));
}

#[test]
fn locks_io_and_sleeps_are_not() {
    for stack in [
        "main;pthread_mutex_lock;__lll_lock_wait",
        "main;pthread_cond_wait;__pthread_mutex_cond_lock",
        "main;pthread_rwlock_wrlock",
        "parking_lot::raw_mutex::RawMutex::lock_slow;ThreadParker::park",
        "ObjectMonitor::enter;pthread_cond_wait",
        "Event.wait (threading.py)_[j];pthread_cond_timedwait;[waiting for the GIL]",
        "_worker (concurrent/futures/thread.py)_[j];pay (shop/till.py)_[j];sem_wait",
        "SocketIO.readinto (socket.py)_[j];poll;do_sys_poll_[k]",
        "Semaphore.acquire (threading.py)_[j];Condition.wait (threading.py)_[j];sem_wait",
        "main;poll;read;pipe_read_[k]",
        "main;clock_nanosleep",
        "worker_thread_[k];process_one_work_[k];msleep_[k];schedule_[k]",
    ] {
        assert!(!is_idle(&format!("{stack};[sleeping]")), "{stack}");
    }
    for stack in [
        "pthread_cond_wait",
        "pthread_cond_wait;[waiting for cpu];[behind make]",
        "epoll_wait;[disk wait]",
        "read;[sleeping];[woken by app];pthread_cond_wait_[w]",
    ] {
        assert!(!is_idle(stack), "{stack}");
    }
}
