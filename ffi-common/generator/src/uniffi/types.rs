//! How each uniffi type is spelled in Go and C, and how a value of it crosses.

use anyhow::{Result, bail};
use uniffi_meta::Type;

/// The two ways across: as a C scalar, or serialized in a `RustBuffer`.
enum Passing {
    Number {
        c: String,
    },
    Boolean,
    Object,
    /// A buffer with no length prefix.
    Text,
    Serialized,
}

pub struct GoType {
    pub name: String,
    /// An expression of type `func(*writer, T)`.
    pub write: String,
    /// An expression of type `func(*reader) T`.
    pub read: String,
    passing: Passing,
}

impl GoType {
    pub fn of(ty: &Type) -> Result<Self> {
        let number = |name: &str| Self {
            name: name.into(),
            write: format!("writeInteger[{name}]"),
            read: format!("readInteger[{name}]"),
            passing: Passing::Number { c: format!("{name}_t") },
        };
        let plain = |name: &str, suffix: &str, passing| Self {
            name: name.into(),
            write: format!("write{suffix}"),
            read: format!("read{suffix}"),
            passing,
        };
        let container = |prefix: &str, kind: &str, inner: &Type| {
            Self::of(inner).map(|inner| Self {
                name: format!("{prefix}{}", inner.name),
                write: format!("write{kind}({})", inner.write),
                read: format!("read{kind}({})", inner.read),
                passing: Passing::Serialized,
            })
        };
        Ok(match ty {
            Type::UInt8 => number("uint8"),
            Type::Int32 => number("int32"),
            Type::UInt32 => number("uint32"),
            Type::Int64 => number("int64"),
            Type::UInt64 => number("uint64"),
            Type::Float32 => plain("float32", "Float32", Passing::Serialized),
            Type::Boolean => plain("bool", "Bool", Passing::Boolean),
            Type::String => plain("string", "String", Passing::Text),
            Type::Bytes => plain("[]byte", "Bytes", Passing::Serialized),
            Type::Enum { name, .. } | Type::Record { name, .. } => {
                plain(name, name, Passing::Serialized)
            }
            Type::Object { name, .. } => plain(&format!("*{name}"), name, Passing::Object),
            Type::Sequence { inner_type } => container("[]", "Slice", inner_type)?,
            Type::Optional { inner_type } if matches!(**inner_type, Type::Object { .. }) => {
                container("", "Nullable", inner_type)?
            }
            Type::Optional { inner_type } => container("*", "Optional", inner_type)?,
            other => bail!("the Go backend does not support {other:?}"),
        })
    }

    pub fn c_name(&self) -> &str {
        match &self.passing {
            Passing::Number { c } => c,
            Passing::Boolean => "int8_t",
            Passing::Object => "uint64_t",
            Passing::Text | Passing::Serialized => "RustBuffer",
        }
    }

    /// The C argument for a Go value.
    pub fn lower(&self, value: &str) -> String {
        match &self.passing {
            Passing::Number { c } => format!("C.{c}({value})"),
            Passing::Boolean => format!("lowerBool({value})"),
            Passing::Object => format!("{value}.clone()"),
            Passing::Text => format!("lowerString({value})"),
            Passing::Serialized => format!("lower({}, {value})", self.write),
        }
    }

    /// The Go value for a C result.
    pub fn lift(&self, value: &str) -> String {
        match &self.passing {
            Passing::Number { .. } => format!("{}({value})", self.name),
            Passing::Boolean => format!("{value} != 0"),
            Passing::Object => format!("adopt{}({value})", &self.name[1..]),
            Passing::Text => format!("liftString({value})"),
            Passing::Serialized => format!("lift({}, {value})", self.read),
        }
    }
}
