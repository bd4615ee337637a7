//! Letting a message of protocol 1 carry more, without changing the bytes of one that doesn't.
//!
//! A `bool` is encoded as an enum of two variants is. So a third variant can bring the flag and an extension. Only a
//! peer whose version has the extension may be sent one.

use serde::{Deserialize, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(remote = "Self")]
pub enum Flag<T> {
    False,
    True,
    Extended(bool, T),
}

impl<T> Flag<T> {
    pub fn new(flag: bool, extension: Option<T>) -> Self {
        match extension {
            Some(extension) => Flag::Extended(flag, extension),
            None if flag => Flag::True,
            None => Flag::False,
        }
    }

    pub fn into_parts(self) -> (bool, Option<T>) {
        match self {
            Flag::False => (false, None),
            Flag::True => (true, None),
            Flag::Extended(flag, extension) => (flag, Some(extension)),
        }
    }
}

impl<T: Serialize> Serialize for Flag<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Flag::Extended(..) => Flag::serialize(self, serializer),
            plain => serializer.serialize_bool(matches!(plain, Flag::True)),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Flag<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Flag::deserialize(deserializer)
    }
}

/// Encodes a struct's fields in order. `[flag + extension: T]` stands for a `bool` and an `Option<T>`.
macro_rules! encode_with_extension {
    ($name:ident { $($before:ident: $b:ty,)* [$flag:ident + $extension:ident: $e:ty] $(, $after:ident: $a:ty)* }) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                #[derive(serde::Serialize)]
                struct Sent<'a> { $($before: &'a $b,)* $flag: $crate::model::Flag<&'a $e>, $($after: &'a $a,)* }
                let $flag = $crate::model::Flag::new(self.$flag, self.$extension.as_ref());
                serde::Serialize::serialize(&Sent { $($before: &self.$before,)* $flag, $($after: &self.$after,)* }, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                #[derive(serde::Deserialize)]
                struct Received { $($before: $b,)* $flag: $crate::model::Flag<$e>, $($after: $a,)* }
                let Received { $($before,)* $flag, $($after,)* } = serde::Deserialize::deserialize(deserializer)?;
                let ($flag, $extension) = $flag.into_parts();
                Ok(Self { $($before,)* $flag, $extension, $($after,)* })
            }
        }
    };
}

pub(crate) use encode_with_extension;
