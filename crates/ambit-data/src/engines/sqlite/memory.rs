//! A limit on the memory that SQLite allocates on one thread, and so for one query.
//!
//! SQLite's own limit is for the whole process, where one caller's query would make the journal's writes fail. So its
//! allocator is wrapped in one that counts.

#![expect(unsafe_code, reason = "SQLite's allocator can be replaced only through its C interface")]

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    mem::MaybeUninit,
    ptr,
    sync::OnceLock,
};

use rusqlite::{ffi, functions::Context, types::ValueRef};

thread_local! {
    /// The bytes that this thread may still allocate. `None` for no limit.
    static ROOM: Cell<Option<i64>> = const { Cell::new(None) };
}

/// SQLite's default allocator.
struct Allocator {
    malloc: unsafe extern "C" fn(c_int) -> *mut c_void,
    free: unsafe extern "C" fn(*mut c_void),
    realloc: unsafe extern "C" fn(*mut c_void, c_int) -> *mut c_void,
    size: unsafe extern "C" fn(*mut c_void) -> c_int,
}

static DEFAULT: OnceLock<Allocator> = OnceLock::new();

/// It runs before `main`, because SQLite accepts an allocator only before its first use by any part of the program.
#[ctor::ctor(unsafe)]
fn install() {
    let mut methods = MaybeUninit::<ffi::sqlite3_mem_methods>::zeroed();
    // SAFETY: no other thread runs yet. Both options take a pointer to this struct, for which all zeros are valid, and
    // SQLite copies it.
    unsafe {
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_GETMALLOC, methods.as_mut_ptr());
        let default = methods.assume_init();
        if let (Some(malloc), Some(free), Some(realloc), Some(size)) =
            (default.xMalloc, default.xFree, default.xRealloc, default.xSize)
        {
            DEFAULT.get_or_init(|| Allocator { malloc, free, realloc, size });
            let counting = ffi::sqlite3_mem_methods {
                xMalloc: Some(counted_malloc),
                xFree: Some(counted_free),
                xRealloc: Some(counted_realloc),
                ..default
            };
            ffi::sqlite3_config(ffi::SQLITE_CONFIG_MALLOC, &raw const counting);
        }
    }
}

/// Takes bytes from this thread's room, or gives them back. False if there are too few.
fn take(bytes: i64) -> bool {
    let left = ROOM.get().map(|room| room - bytes);
    let fits = left.is_none_or(|left| left >= 0);
    if fits {
        ROOM.set(left);
    }
    fits
}

unsafe extern "C" fn counted_malloc(bytes: c_int) -> *mut c_void {
    match DEFAULT.get() {
        // SAFETY: the argument is SQLite's own.
        Some(default) if take(bytes.into()) => unsafe { (default.malloc)(bytes) },
        _ => ptr::null_mut(),
    }
}

unsafe extern "C" fn counted_free(block: *mut c_void) {
    let Some(default) = DEFAULT.get() else { return };
    // SAFETY: SQLite passes a block that the default allocator has returned, and does not use it again.
    unsafe {
        take(-i64::from((default.size)(block)));
        (default.free)(block);
    }
}

unsafe extern "C" fn counted_realloc(block: *mut c_void, bytes: c_int) -> *mut c_void {
    // SAFETY: SQLite passes a block that the default allocator has returned.
    unsafe {
        match DEFAULT.get() {
            Some(default) if take(i64::from(bytes) - i64::from((default.size)(block))) => {
                (default.realloc)(block, bytes)
            }
            _ => ptr::null_mut(),
        }
    }
}

/// Restores the thread's limit when it is dropped.
struct Restore(Option<i64>);

impl Drop for Restore {
    fn drop(&mut self) {
        ROOM.set(self.0);
    }
}

/// Runs `work` with room for this many bytes. Beyond that, SQLite fails with "out of memory".
pub(super) fn limited<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let _restore = Restore(ROOM.replace(Some(bytes as i64)));
    work()
}

/// For reading a value, which may allocate. `rusqlite` would panic if that failed.
pub(super) fn unlimited<T>(work: impl FnOnce() -> T) -> T {
    let _restore = Restore(ROOM.take());
    work()
}

pub(super) fn argument<'a>(call: &'a Context<'_>, position: usize) -> ValueRef<'a> {
    unlimited(|| call.get_raw(position))
}

/// Counts memory that one of Ambit's own SQL functions keeps.
pub(super) fn reserve(bytes: usize) -> rusqlite::Result<()> {
    let out_of_memory = || rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_NOMEM), None);
    take(bytes as i64).then_some(()).ok_or_else(out_of_memory)
}

/// False if the program has given SQLite another allocator.
pub(super) fn is_counted() -> bool {
    // SAFETY: a block from `sqlite3_malloc`, or null, may be passed to `sqlite3_free`.
    limited(0, || unsafe {
        let block = ffi::sqlite3_malloc(64);
        ffi::sqlite3_free(block);
        block.is_null()
    })
}
