//! The macro that makes one declaration of an option into its flag, its scenario key and its value.

/// Whether an option may differ when a run is resumed.
#[derive(PartialEq)]
pub enum OnResume {
    /// It can change a trial's outcome, so it must be what it was. This is the default.
    MustMatch,
    /// It only says how much to run.
    MayChange,
    /// The commands that resume do not use it.
    Unused,
}

/// The type of an option. Its parser gives it one `Value` at a time, which a list collects, and which
/// any other type simply becomes.
pub trait Takes<Value>: Sized {
    /// Whether the option may be given several times, or as a list.
    const IS_A_LIST: bool = false;

    /// The option once it has been given `value`, where `earlier` is what it had before.
    fn with(earlier: Option<Self>, value: Value) -> Self;
}

impl<Value> Takes<Value> for Value {
    fn with(_: Option<Self>, value: Value) -> Self {
        value
    }
}

impl<Value> Takes<Value> for Vec<Value> {
    const IS_A_LIST: bool = true;

    fn with(earlier: Option<Self>, value: Value) -> Self {
        earlier.into_iter().flatten().chain([value]).collect()
    }
}

/// Whether an option of type `Type`, which `parser` reads, is a list.
pub const fn is_a_list<Type: Takes<Value>, Value>(_: fn(&str) -> Result<Value, String>) -> bool {
    Type::IS_A_LIST
}

/// The first of the expressions that it is given.
macro_rules! first_of {
    ($first:expr $(, $others:expr)*) => {
        $first
    };
}

/// The type of an option's value in force. One with no default may be absent.
macro_rules! type_in_force {
    ($type:ty) => { Option<$type> };
    ($type:ty, $default:expr) => { $type };
}

/// Declares groups of options, each of which a command can take as its flags. An option is:
///
/// ```text
/// /// Its line in --help
/// #[arg(anything else for clap)]
/// name: Type = DEFAULT, parse PARSER, on_resume MayChange;
/// ```
///
/// Only `name: Type` is required. With no parser, the type must be a `clap::ValueEnum`. An option
/// whose type is a `Vec` may be repeated, and its parser reads one item.
macro_rules! declare_options {
    ($(
        $(#[$group_doc:meta])*
        $group:ident: $Group:ident {$(
            $(#[$attribute:meta])*
            $name:ident: $type:ty $(= $default:expr)?
            $(, parse $parser:expr)? $(, on_resume $on_resume:ident)?;
        )*}
    )*) => {
        $(
            $(#[$group_doc])*
            #[derive(clap::Args, Clone, Default)]
            pub struct $Group {$(
                $(#[$attribute])*
                #[arg(long $(, value_parser = $parser)?)]
                pub $name: Option<$type>,
            )*}
        )*

        /// The options that one source chose: the command line, a workload, or the top of its file.
        #[derive(Clone, Default)]
        pub struct Choices {
            $(pub $group: $Group,)*
        }

        /// The options in force for one case.
        #[derive(Clone)]
        pub struct Options {$($(
            pub $name: type_in_force!($type $(, $default)?),
        )*)*}

        /// What the rest of the program needs to know of one option.
        pub struct Declaration {
            /// Its key in a scenario file. Its flag has dashes for the underscores.
            pub key: &'static str,
            pub on_resume: OnResume,
            pub is_a_list: bool,
            /// Reads a key's value, or one item of its list, into the choices.
            pub read: fn(&mut Choices, &str) -> Result<(), String>,
            /// Writes out its value in force, for comparing.
            pub show: fn(&Options) -> String,
        }

        /// Every option, in the order of the declarations.
        pub const DECLARATIONS: &[Declaration] = &[$($(
            Declaration {
                key: $crate::scenario::option_macro::key_of(stringify!($name)),
                on_resume: first_of!($(OnResume::$on_resume,)? OnResume::MustMatch),
                is_a_list: is_a_list::<$type, _>(first_of!($($parser,)? parse_word::<$type>)),
                read: |choices, text| {
                    let value = first_of!($($parser,)? parse_word::<$type>)(text)?;
                    choices.$group.$name = Some(Takes::with(choices.$group.$name.take(), value));
                    Ok(())
                },
                show: |options| format!("{:?}", options.$name),
            },
        )*)*];

        impl Options {
            /// Takes each option from the first of `sources` that chose it, or else its default.
            fn merge(sources: &[&Choices]) -> Self {
                Self {$($(
                    $name: sources.iter().find_map(|source| source.$group.$name.clone())
                        $(.unwrap_or($default))?,
                )*)*}
            }
        }
    };
}

pub(super) use {declare_options, first_of, type_in_force};

/// The key of the option whose field has this `name`. A keyword such as `for` is written `r#for`.
pub const fn key_of(name: &'static str) -> &'static str {
    if let [b'r', b'#', ..] = name.as_bytes() { name.split_at(2).1 } else { name }
}
