//! The syntax tree. It keeps all that decides what runs, and drops layout and comments.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

/// Commands that run one after another.
#[derive(Debug, Default, PartialEq)]
pub struct Script {
    pub lists: Vec<List>,
}

/// Pipelines joined by `&&` and `||`.
#[derive(Debug, PartialEq)]
pub struct List {
    pub first: Pipeline,
    pub rest: Vec<(Connector, Pipeline)>,
    pub background: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Connector {
    And,
    Or,
}

/// Commands joined by `|` or `|&`. A leading `time` is dropped; alone it leaves no commands.
#[derive(Debug, PartialEq)]
pub struct Pipeline {
    pub negated: bool,
    pub commands: Vec<Command>,
}

#[derive(Debug, PartialEq)]
pub struct Command {
    pub kind: CommandKind,
    pub redirects: Vec<Redirect>,
    /// Bytes of the parsed text, without here-document bodies. Inside text that had to be
    /// unescaped first, such as backticks, it is the whole of that text.
    pub span: Range<usize>,
}

#[derive(Debug, PartialEq)]
pub enum CommandKind {
    Simple {
        assignments: Vec<Assignment>,
        words: Vec<Word>,
    },
    Subshell(Script),
    Group(Script),
    If {
        branches: Vec<Branch>,
        otherwise: Option<Script>,
    },
    /// `while` and `until`.
    While(Branch),
    /// `for` and `select`. Without `in`, the words are the positional parameters.
    For {
        name: String,
        words: Option<Vec<Word>>,
        body: Script,
    },
    ArithmeticFor {
        header: Word,
        body: Script,
    },
    Case {
        subject: Word,
        arms: Vec<CaseArm>,
    },
    /// `(( … ))`.
    Arithmetic(Word),
    /// `[[ … ]]`: its operands and operators, in order.
    Test(Vec<Word>),
    Function {
        name: String,
        body: Rc<Command>,
    },
    Coprocess(Box<Command>),
}

#[derive(Debug, PartialEq)]
pub struct Branch {
    pub condition: Script,
    pub body: Script,
}

#[derive(Debug, PartialEq)]
pub struct CaseArm {
    pub patterns: Vec<Word>,
    pub body: Script,
    /// The arm ends in `;&` or `;;&`.
    pub falls_through: bool,
}

/// `name=value`, `name+=value`, `name[index]=value` or `name=(a b)`.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub name: String,
    pub index: Option<Word>,
    pub append: bool,
    pub value: Assigned,
}

#[derive(Debug, PartialEq)]
pub enum Assigned {
    Scalar(Word),
    /// An element written `[key]=value` stays one word.
    Array(Vec<Word>),
}

#[derive(Debug, PartialEq)]
pub struct Redirect {
    /// The number before the operator. `{name}>file` has `u32::MAX`: bash picks a free one.
    pub descriptor: Option<u32>,
    pub kind: RedirectKind,
}

#[derive(Debug, PartialEq)]
pub enum RedirectKind {
    /// `<`
    Read(Word),
    /// `>`, `>|` and `&>`
    Write(Word),
    /// `>>` and `&>>`
    Append(Word),
    /// `<>`
    ReadWrite(Word),
    /// `<&`
    DuplicateInput(Word),
    /// `>&`, which writes a file when the word is neither a number nor `-`.
    DuplicateOutput(Word),
    /// `<<<`
    HereString(Word),
    /// `<<` and `<<-`. The body follows later in the text; parsing always fills the cell.
    HereDocument(Rc<OnceCell<Word>>),
}

#[derive(Debug, Default, PartialEq)]
pub struct Word {
    pub parts: Vec<Part>,
}

#[derive(Debug, PartialEq)]
pub enum Part {
    /// Unquoted text, in which braces, tildes and glob characters are live.
    Bare(String),
    /// Text that quotes or a backslash protect, with the escapes resolved. Empty for `''`.
    Quoted(String),
    Parameter {
        parameter: Box<Parameter>,
        quoted: bool,
    },
    /// `$( … )` and backticks.
    Substitution {
        script: Script,
        quoted: bool,
    },
    /// `$(( … ))` and `$[ … ]`.
    Arithmetic(Word),
    /// `<( … )`, or `>( … )` when `writes`.
    Process {
        script: Script,
        writes: bool,
    },
    /// An assignment given to `declare`, `local`, `export` or their kin: the word's only part.
    Assignment(Box<Assignment>),
    /// Live text that bash parses only when it gets there, and that does not parse.
    Unparsed(String),
}

/// `$name` or `${ … }`.
#[derive(Debug, PartialEq)]
pub struct Parameter {
    /// A variable, a position such as `1`, or one of `@ * # ? - $ ! 0`.
    pub name: String,
    pub index: Option<Word>,
    /// `${!name}`
    pub indirect: bool,
    pub operator: Operator,
}

#[derive(Debug, PartialEq)]
pub enum Operator {
    None,
    /// `${#name}`
    Length,
    /// `-`, `=`, `?` and `+`. With `colon`, an empty value counts as unset.
    Fallback {
        kind: Fallback,
        colon: bool,
        word: Word,
    },
    /// `#` and `##`, or `%` and `%%` when `suffix`.
    Trim {
        suffix: bool,
        longest: bool,
        pattern: Word,
    },
    /// `/` and `//`. An anchor, `#` or `%`, stays at the start of the pattern.
    Replace {
        all: bool,
        pattern: Word,
        replacement: Word,
    },
    /// Slices, case changes, `@` transformations and bad substitutions: all after the name.
    Other(Word),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fallback {
    Default,
    Assign,
    Error,
    Alternative,
}
