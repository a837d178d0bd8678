//! All that the program needs of its platform: threads, a way to wait, and output. Here it is libc.

use core::{
    array,
    ffi::c_void,
    fmt::{self, Write},
    panic::PanicInfo,
    ptr,
};

/// Gives each item, with its index, to `body` on a thread of its own, and waits for them all.
pub fn in_threads<T: Send, const N: usize>(items: [T; N], body: impl Fn(usize, T) + Sync) {
    type Task<'a, T> = Option<(&'a (dyn Fn(usize, T) + Sync), usize, T)>;

    extern "C" fn start<T>(task: *mut c_void) -> *mut c_void {
        // SAFETY: this thread's own task, which outlives it.
        if let Some((body, index, item)) = unsafe { (*task.cast::<Task<T>>()).take() } {
            body(index, item);
        }
        ptr::null_mut()
    }

    let mut items = items.into_iter().enumerate();
    let mut tasks: [Task<T>; N] =
        array::from_fn(|_| items.next().map(|(index, item)| (&body as _, index, item)));
    let threads = tasks.each_mut().map(|task| {
        let (mut thread, task) = (0, ptr::from_mut(task).cast());
        // SAFETY: the task is left alone until the thread is joined, and a panic does not unwind.
        let error = unsafe { libc::pthread_create(&mut thread, ptr::null(), start::<T>, task) };
        assert!(error == 0, "cannot start a thread: error {error}");
        thread
    });
    for thread in threads {
        // SAFETY: each is joined once.
        unsafe { libc::pthread_join(thread, ptr::null_mut()) };
    }
}

pub fn yield_now() {
    // SAFETY: it takes no arguments and touches no memory.
    unsafe { libc::sched_yield() };
}

pub fn print(line: impl fmt::Display) {
    _ = writeln!(File(libc::STDOUT_FILENO), "{line}");
}

struct File(i32);

impl Write for File {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the pointer and the length are the text's.
        let written = unsafe { libc::write(self.0, text.as_ptr().cast(), text.len()) };
        if written == text.len() as isize { Ok(()) } else { Err(fmt::Error) }
    }
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    _ = writeln!(File(libc::STDERR_FILENO), "{info}");
    // SAFETY: it ends the process, and runs nothing first.
    unsafe { libc::_exit(1) }
}
