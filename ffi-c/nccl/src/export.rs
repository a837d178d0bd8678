//! The one shape of an entry point.

/// Exports `function` as `name`, and under the profiling name `pname` as NCCL does.
#[macro_export]
#[doc(hidden)]
macro_rules! export_twice {
    (fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty $body:block) => {
        const _: () = {
            // The generator of `nccl.h` reads this from a debug build.
            #[cfg(debug_assertions)]
            #[used]
            #[unsafe(link_section = "wccl_prototypes")]
            static PROTOTYPE: [u8; 512] = {
                let text = stringify!($name($($argument: $type),*) -> $output).as_bytes();
                let mut padded = [0; _];
                padded.split_at_mut(text.len()).0.copy_from_slice(text);
                padded
            };

            // Neither name calls the other, so a profiler can replace one and call the second.
            unsafe fn shared($($argument: $type),*) -> $output $body

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $output {
                // SAFETY: the C caller vouches for the arguments.
                unsafe { shared($($argument),*) }
            }

            #[unsafe(export_name = concat!("p", stringify!($name)))]
            unsafe extern "C" fn profiled($($argument: $type),*) -> $output {
                // SAFETY: as above.
                unsafe { shared($($argument),*) }
            }
        };
    };
}

/// Exports functions whose bodies give a `Result` and whose callers get an `ncclResult_t`.
macro_rules! export {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        $crate::export_twice! {
            fn $name($($argument: $type),*) -> $crate::result::Code {
                $crate::result::finish(stringify!($name), || $body)
            }
        }
    )*};
}

pub(crate) use export;
