//! How a preference is declared: a [`Key`] beside the field that it fills, in [`settings!`].

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Profile;
use crate::resolve::Merge;
use crate::value::Kind;

/// Declares a struct of preferences. Each field has its meaning, which the manual shows, and then where its value comes
/// from: a [`Key`], or a function that reads several. A function after `=>` turns that value into the field's.
///
/// The struct's `read` merges the layers into it, and lists its keys on the way. Its default is that of no file at all.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident {
        $($(#[doc = $meaning:literal])* $field:ident: $type:ty = $source:expr $(=> $convert:expr)?,)+
    })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name { $($(#[doc = $meaning])* pub $field: $type),+ }

        impl $name {
            pub(crate) fn read(merge: &mut Merge<'_>) -> Self {
                Self { $($field: $(($convert))?(Declared::read($source, concat!($($meaning),*), merge))),+ }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::read(&mut Merge::default())
            }
        }
    )+};
}

pub(crate) use settings;

/// Where a field's value comes from.
pub trait Declared<T> {
    fn read(self, meaning: &'static str, merge: &mut Merge<'_>) -> T;
}

impl<T: DeserializeOwned> Declared<T> for Key {
    fn read(self, meaning: &'static str, merge: &mut Merge<'_>) -> T {
        merge.get(self, meaning)
    }
}

impl<T, F: FnOnce(&mut Merge<'_>) -> T> Declared<T> for F {
    fn read(self, _: &'static str, merge: &mut Merge<'_>) -> T {
        self(merge)
    }
}

#[derive(Clone, Debug)]
pub struct Key {
    pub path: String,
    pub kind: Kind,
    /// Under each [`Profile`]. Null is unset.
    pub defaults: [Value; 3],
    /// A project's file may not set it, since a cloned repository is untrusted.
    pub is_user_only: bool,
    /// The other ways to spell it.
    pub aliases: Vec<String>,
    pub meaning: &'static str,
}

pub fn key(path: impl Into<String>, kind: Kind) -> Key {
    let unset = if matches!(kind, Kind::Models | Kind::Names) { Value::Array(Vec::new()) } else { Value::Null };
    let defaults = Profile::ALL.map(|_| unset.clone());
    Key { path: path.into(), kind, defaults, is_user_only: false, aliases: Vec::new(), meaning: "" }
}

impl Key {
    pub fn default(self, value: impl serde::Serialize + Copy) -> Self {
        self.by_profile([value; 3])
    }

    /// The defaults of `budget`, `balanced` and `quality`.
    pub fn by_profile(self, values: [impl serde::Serialize; 3]) -> Self {
        Self { defaults: values.map(|value| serde_json::json!(value)), ..self }
    }

    pub fn depends_on_profile(&self) -> bool {
        self.defaults.iter().any(|value| *value != self.defaults[0])
    }

    pub fn user_only(self) -> Self {
        Self { is_user_only: true, ..self }
    }

    pub fn also(mut self, alias: impl Into<String>) -> Self {
        self.aliases.push(alias.into());
        self
    }

    /// The name is clear enough to be read at the top level, without its section.
    pub fn or_bare(self) -> Self {
        let bare = self.path.split_once('.').map(|(_, bare)| bare.to_owned());
        bare.into_iter().fold(self, Self::also)
    }
}
