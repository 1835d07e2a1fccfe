//! What a known name can mean. `tables` says which names mean what.

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(in crate::inline) enum Meaning {
    // Values.
    /// Its members are the global names.
    Globals,
    Environment,
    Argv,
    /// The arguments without the script's name.
    Operands,
    Stdin,
    Constant(&'static str),
    ScriptFile,
    ScriptFolder,
    /// What was loaded from `.env`.
    DotenvValues,

    // Functions that only compute.
    Import,
    GetMember,
    /// Gives its first argument, or something that is used in the same way.
    Same,
    ToText,
    /// Gives something as secret or as fetched as its arguments.
    Derive,
    Collect,
    Enumerate,
    MapItems,
    FilterItems,
    /// Calls its first argument with the others, sooner or later.
    Defer,
    Concatenate(&'static str),
    Format,
    Quote,
    SplitWords,
    JoinWords,
    Base64,
    Hex,
    Characters,
    /// Decodes as its second argument says.
    Buffer,

    // Paths.
    Home,
    WorkingFolder,
    TempFolder,
    TempName,
    /// A descriptor and a name.
    TempPair,
    MakePath,
    /// An absolute part replaces what is before it.
    Join,
    Absolute,
    ExpandUser,
    /// Its first argument, from the folder that the second names.
    ExpandPath,
    ExpandVariables,
    Parent,
    Parents,
    BaseName,
    Sibling,
    Glob,
    GlobIn,
    GlobBelow,
    ListNames,
    ListPaths,
    Walk,

    // Files.
    Chdir,
    TempFile,
    Open,
    OpenToWrite,
    OpenWithFlags,
    PerlOpen,
    Read,
    /// Reads several files, or else the input, and may change them in place.
    ReadEach,
    /// Reads and prints.
    Show,
    Write,
    Append,
    /// Writes its first argument to an open file.
    Dump,
    Create,
    /// Changes a mode, an owner or a length.
    Alter,
    /// A file, or a tree if an option says so.
    Delete,
    DeleteTree,
    /// Takes the flags and the paths of `rm`.
    DeleteWithFlags,
    Copy,
    CopyTree,
    Move,
    Link,
    LinkTo,
    Archive,
    LoadDotenv,
    ParseDotenv,

    // The process.
    Print,
    ReadInput,
    GetEnv,
    SetEnv,
    /// Its first argument is shell text, or a list of words.
    Shell,
    /// All its arguments are words, unless there is only one.
    Spawn,
    /// As `execv`: the word after the program is only its name.
    Replace,
    /// Shell text for another machine.
    RemoteShell,
    /// Opens the git repository whose folder is this argument.
    Repository(usize),
    Kill,
    SetUser,
    Eval,
    /// Makes a function of the code in its last argument.
    Compile,
    Unpickle,
    /// Runs the code at a path or a URL.
    Source,

    // Other machines.
    HttpClient,
    Http,
    Download,
    Connect,
    Socket,
    Database,
    DatabaseFile,
}

impl Meaning {
    /// Whether a call of it reaches outside the program. All from `Chdir` on do, but for these.
    pub(in crate::inline) fn acts(self) -> bool {
        self >= Self::Chdir
            && !matches!(self, Self::Print | Self::ReadInput | Self::GetEnv | Self::HttpClient)
    }
}
