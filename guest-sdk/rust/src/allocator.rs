//! Serves a node's first allocations from memory that the instance starts with.
//!
//! Growing an instance's memory costs the host two system calls, which is more than the rest of a
//! small node. Untouched pages of the arena cost nothing.
//!
//! Invariant: the arena's blocks never overlap, and only the last one is ever reused.

#![expect(unsafe_code, reason = "an allocator hands out raw memory")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::{Cell, UnsafeCell},
    mem::MaybeUninit,
};

const ARENA_BYTES: usize = 1 << 20;

#[repr(C)]
struct Arena {
    used: Cell<usize>,
    bytes: UnsafeCell<[MaybeUninit<u8>; ARENA_BYTES]>,
}

// SAFETY: a node has one thread.
unsafe impl Sync for Arena {}

#[global_allocator]
static ARENA: Arena = Arena { used: Cell::new(0), bytes: UnsafeCell::new([MaybeUninit::zeroed(); ARENA_BYTES]) };

impl Arena {
    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    fn offset_of(&self, block: *mut u8) -> Option<usize> {
        Some(block.addr().wrapping_sub(self.start().addr())).filter(|&offset| offset < ARENA_BYTES)
    }

    /// Makes `size` bytes at `offset` the last block, if they fit.
    fn claim(&self, offset: usize, size: usize) -> bool {
        let end = offset.checked_add(size).filter(|&end| end <= ARENA_BYTES);
        end.inspect(|&end| self.used.set(end)).is_some()
    }
}

// SAFETY: see the invariant. Blocks outside the arena are `System`'s.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let start = self.start().addr();
        let offset = (start + self.used.get()).next_multiple_of(layout.align()) - start;
        if self.claim(offset, layout.size()) {
            self.start().wrapping_add(offset)
        } else {
            unsafe { System.alloc(layout) }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.offset_of(block) {
            Some(offset) if offset + layout.size() == self.used.get() => self.used.set(offset),
            Some(_) => {}
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match self.offset_of(block) {
            None => unsafe { System.realloc(block, layout, size) },
            Some(offset) if offset + layout.size() == self.used.get() && self.claim(offset, size) => block,
            Some(_) => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, layout.size().min(size));
                }
                moved
            },
        }
    }
}
