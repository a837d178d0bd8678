//! Whether this thread may free GPU memory, which waits for every kernel (`gpu/release.rs`).

use std::cell::Cell;

thread_local! {
    static MAY_FREE: Cell<bool> = const { Cell::new(true) };
}

pub(crate) fn may_free() -> bool {
    MAY_FREE.get()
}

/// GPU memory that `work` drops is kept until the program next frees some.
pub(crate) fn without_freeing<T>(work: impl FnOnce() -> T) -> T {
    let before = MAY_FREE.replace(false);
    let result = work();
    MAY_FREE.set(before);
    result
}
