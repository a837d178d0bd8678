//! Declaring a table of a runtime's functions.

/// Declares a struct of function pointers, and `load`, which takes them from a library.
///
/// An entry gives its CUDA symbol, its HIP symbol, or both. With the `hip-sys` feature, each HIP
/// entry is checked against that crate's declaration.
macro_rules! function_table {
    ($table:ident { $($field:ident: $(cuda $cuda:ident)? $(hip $hip:ident)? ($($arg:ty),*);)* }) => {
        pub struct $table { $(pub $field: unsafe extern "C" fn($($arg),*) -> Code,)* }

        impl $table {
            pub fn load(library: &super::Library) -> crate::Result<Self> {
                Ok(Self { $($field: {
                    let names = [
                        $((crate::Backend::Cuda, stringify!($cuda)),)?
                        $((crate::Backend::Hip, stringify!($hip)),)?
                    ];
                    // SAFETY: the table gives the symbol's signature in the vendor's header.
                    unsafe { library.function(&names) }?
                },)* })
            }
        }

        $(#[cfg(feature = "hip-sys")] super::table::check_entry!($($hip)? ($($arg),*));)*
    };
}
pub(super) use function_table;

/// Gives hip-sys's name for one of our types.
#[cfg(feature = "hip-sys")]
pub trait Declared {
    type As;
}

#[cfg(feature = "hip-sys")]
macro_rules! check_entry {
    (($($arg:ty),*)) => {};
    ($name:ident ($($arg:ty),*)) => {
        const _: unsafe extern "C" fn($(<$arg as super::table::Declared>::As),*)
            -> hip_sys::hiprt::hipError_t = hip_sys::hiprt::$name;
    };
}
#[cfg(feature = "hip-sys")]
pub(super) use check_entry;
