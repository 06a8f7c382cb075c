//! Finds one of HotSpot's `-XX:` flags in this process, through the tables that the JVM exports for debuggers.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::AtomicBool;

const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
/// The bits of a flag's state that say where its value came from. They are 0 for the default.
const ORIGIN: u32 = 0xf;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *const u64;
}

/// The variable of a boolean flag that nobody has set.
pub fn unset_flag(name: &CStr) -> Option<&'static AtomicBool> {
    let size = *flag_rows("Type", "TypeName", "Size")?.first().map(|(_, size)| size)?;
    let field = |name: &CStr, column| {
        Some(flag_rows("Struct", "FieldName", column)?.iter().find(|it| it.0 == name)?.1)
    };
    let (table, count) = (field(c"flags", "Address")?, field(c"numFlags", "Address")?);
    let (its_name, state, variable) =
        (field(c"_name", "Offset")?, field(c"_flags", "Offset")?, field(c"_addr", "Offset")?);
    // SAFETY: the JVM has said where its table of flags is, how long, and how an entry is laid out. None of it is ever freed.
    unsafe {
        let mut flags = (0..read::<u64>(count)).map(|index| read::<u64>(table) + index * size);
        let flag = flags.find(|flag| text_at(flag + its_name) == Some(name))?;
        read::<*const AtomicBool>(flag + variable)
            .as_ref()
            .filter(|_| read::<u32>(flag + state) & ORIGIN == 0)
    }
}

/// From the table of types or that of fields, the rows about the type of flags: a column of text and one of numbers.
fn flag_rows(table: &str, text: &str, number: &str) -> Option<Vec<(&'static CStr, u64)>> {
    let (first, stride) = (export(&format!("{table}s"))?, export(&format!("{table}EntryArrayStride"))?);
    let column = |name| export(&format!("{table}Entry{name}Offset"));
    let (holder, text, number) = (column("TypeName")?, column(text)?, column(number)?);
    // SAFETY: the JVM has said how the rows are laid out. One with no type's name ends the table.
    unsafe {
        let rows =
            (0..).map(|index| first + index * stride).map_while(|row| Some((row, text_at(row + holder)?)));
        let of_flags = rows.filter(|(_, holder)| [c"JVMFlag", c"Flag"].contains(holder));
        of_flags.map(|(row, _)| Some((text_at(row + text)?, read(row + number)))).collect()
    }
}

fn export(name: &str) -> Option<u64> {
    let name = CString::new(format!("gHotSpotVM{name}")).ok()?;
    // SAFETY: the names are C strings, nothing is loaded, and each export with that prefix is a word.
    unsafe {
        let library = dlopen(c"libjvm.so".as_ptr(), RTLD_LAZY_NOLOAD);
        (!library.is_null()).then(|| dlsym(library, name.as_ptr()).as_ref().copied())?
    }
}

/// # Safety
/// There must be a `T` at the address.
unsafe fn read<T>(address: u64) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address as *const T).read() }
}

/// # Safety
/// At the address, there must be null or a pointer to a C string that is never freed.
unsafe fn text_at(address: u64) -> Option<&'static CStr> {
    // SAFETY: the caller's promise.
    unsafe { Some(read::<*const c_char>(address)).filter(|it| !it.is_null()).map(|it| CStr::from_ptr(it)) }
}
