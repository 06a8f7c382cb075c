//! Hands a property to libFuzzer, with the flags in `FJBPF_FUZZ`, a line each.
#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::ffi::{CString, c_char, c_int};

use crate::Choices;

type Property = Box<dyn Fn(&mut Choices)>;
type Callback = unsafe extern "C" fn(*const u8, usize) -> c_int;

thread_local!(static PROPERTY: OnceCell<Property> = const { OnceCell::new() });

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(count: *mut c_int, words: *mut *const *const c_char, callback: Callback) -> c_int;
    fn LLVMFuzzerTestOneInput(choices: *const u8, len: usize) -> c_int;
}

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    PROPERTY.with(|property| property.get().map(|property| property(&mut Choices(choices))));
});

/// It ends the process.
pub fn search<P: Fn(&mut Choices) + 'static>(property: P) -> P {
    PROPERTY.with(|place| drop(place.set(Box::new(property))));
    let flags = std::env::var("FJBPF_FUZZ").expect("`cargo xtask fuzz` sets it");
    let words: Vec<_> = ["fuzz"].into_iter().chain(flags.lines()).flat_map(CString::new).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    let (mut count, mut first) = (pointers.len() as c_int, pointers.as_ptr());
    // SAFETY: the words are that many C strings, which outlive the call.
    std::process::exit(unsafe { LLVMFuzzerRunDriver(&mut count, &mut first, LLVMFuzzerTestOneInput) })
}
