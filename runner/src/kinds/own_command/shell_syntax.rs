//! Parses a shell script into a tree. Words keep their quotes, since their values depend on the commands before them.

use std::rc::Rc;

/// Deeper nesting is refused, so that no script overflows the stack.
const MAX_DEPTH: usize = 40;
/// Longer ones come first, since the first that fits is taken.
const OPERATORS: [&str; 9] = ["&&", "||", ";;", ";", "|", "&", "(", ")", "\n"];
const REDIRECTIONS: [&str; 10] = ["<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", "<&", ">", "<"];
const CLOSING_WORDS: [&str; 8] = ["then", "else", "elif", "fi", "do", "done", "esac", "}"];

#[derive(Debug)]
pub enum ShellNode {
    Command(Vec<String>),
    List(Vec<ShellNode>),
    /// Commands joined by `&&`, which is `true`, or by `||`. The first counts as following `&&`.
    Chain(Vec<(bool, ShellNode)>),
    Not(Box<ShellNode>),
    /// Commands whose input or output is a pipe or a file, or that run in the background.
    Connected(Vec<ShellNode>),
    Subshell(Box<ShellNode>),
    If {
        condition: Box<ShellNode>,
        then: Box<ShellNode>,
        otherwise: Box<ShellNode>,
    },
    /// The body is left out, as only a loop that never starts can be followed.
    While(Box<ShellNode>),
    For {
        name: String,
        items: Vec<String>,
        body: Box<ShellNode>,
    },
    Case {
        word: String,
        arms: Vec<(Vec<String>, ShellNode)>,
    },
    Function {
        name: String,
        body: Rc<ShellNode>,
    },
}

#[derive(Debug, PartialEq)]
enum ShellToken {
    Word(String),
    Operator(&'static str),
    /// A redirection to or from a file or a text. Those among descriptors, or to `/dev/null`, have no token.
    Redirection,
}

pub fn parse(script: &str) -> Option<ShellNode> {
    let mut tokens = tokens(script)?;
    tokens.reverse();
    let mut parser = ShellParser { tokens, depth: 0 };
    let list = parser.list()?;
    parser.tokens.is_empty().then_some(list)
}

fn tokens(script: &str) -> Option<Vec<ShellToken>> {
    let mut tokens = Vec::new();
    let mut here_documents: Vec<String> = Vec::new();
    let mut rest = script;
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r']);
        let after_descriptor = rest.trim_start_matches(|sign: char| sign.is_ascii_digit());
        if rest.is_empty() {
            return Some(tokens);
        } else if let Some(after) = rest.strip_prefix("\\\n") {
            rest = after;
        } else if rest.starts_with('#') {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        } else if rest.starts_with("((") {
            let (arithmetic, after) = rest.split_at(length_of_part(rest)?);
            tokens.push(ShellToken::Word(arithmetic.to_owned()));
            rest = after;
        } else if let Some(sign) = REDIRECTIONS.iter().find(|sign| after_descriptor.starts_with(**sign)) {
            rest = after_descriptor[sign.len()..].trim_start_matches(' ');
            let (target, after) = rest.split_at(length_of_word(rest)?);
            rest = after;
            if ["<<", "<<-"].contains(sign) {
                here_documents.push(target.replace(['"', '\'', '\\'], ""));
            }
            if !sign.ends_with('&') && target != "/dev/null" {
                tokens.push(ShellToken::Redirection);
            }
        } else if let Some(operator) = OPERATORS.iter().find(|operator| rest.starts_with(**operator)) {
            tokens.push(ShellToken::Operator(operator));
            rest = &rest[operator.len()..];
            if *operator == "\n" {
                for delimiter in here_documents.drain(..) {
                    rest = after_line(rest, &delimiter);
                }
            }
        } else {
            let (word, after) = rest.split_at(length_of_word(rest)?);
            tokens.push(ShellToken::Word(word.to_owned()));
            rest = after;
        }
    }
}

fn after_line<'a>(mut text: &'a str, wanted: &str) -> &'a str {
    while let Some((line, rest)) = text.split_once('\n') {
        text = rest;
        if line.trim() == wanted {
            return text;
        }
    }
    ""
}

fn length_of_word(text: &str) -> Option<usize> {
    let mut length = 0;
    while let Some(next) = text[length..].chars().next() {
        let opens_array = next == '(' && text[..length].ends_with('=');
        if " \t\r\n;&|()<>".contains(next) && !opens_array {
            break;
        }
        length += length_of_part(&text[length..])?;
    }
    Some(length)
}

/// The length of what starts the text: a quoted string, a substitution, parentheses, an escape or one character.
pub fn length_of_part(text: &str) -> Option<usize> {
    let mut closers = Vec::new();
    let mut signs = text.char_indices().peekable();
    while let Some((_, sign)) = signs.next() {
        let open = closers.last().copied();
        match sign {
            _ if open == Some(sign) => {
                closers.pop();
            }
            _ if open == Some('\'') => {}
            '\\' => {
                signs.next();
            }
            '$' if signs.next_if(|(_, next)| *next == '(').is_some() => closers.push(')'),
            '$' if signs.next_if(|(_, next)| *next == '{').is_some() => closers.push('}'),
            '`' => closers.push('`'),
            _ if open == Some('"') => {}
            '"' | '\'' => closers.push(sign),
            '(' => closers.push(')'),
            _ => {}
        }
        if closers.is_empty() {
            return Some(signs.peek().map_or(text.len(), |(at, _)| *at));
        }
    }
    None
}

struct ShellParser {
    /// The next one is the last.
    tokens: Vec<ShellToken>,
    depth: usize,
}

impl ShellParser {
    fn peek(&self) -> Option<&str> {
        match self.tokens.last()? {
            ShellToken::Word(word) => Some(word),
            ShellToken::Operator(operator) => Some(operator),
            ShellToken::Redirection => Some(">"),
        }
    }

    fn takes(&mut self, text: &str) -> bool {
        let is_next = self.peek() == Some(text);
        if is_next {
            self.tokens.pop();
        }
        is_next
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.takes(text).then_some(())
    }

    fn word(&mut self) -> Option<String> {
        let ShellToken::Word(word) = self.tokens.last()? else { return None };
        let word = word.clone();
        self.tokens.pop();
        Some(word)
    }

    fn skip_separators(&mut self) {
        while self.takes("\n") || self.takes(";") {}
    }

    fn list(&mut self) -> Option<ShellNode> {
        let mut nodes = Vec::new();
        loop {
            self.skip_separators();
            if self.peek().is_none_or(|next| CLOSING_WORDS.contains(&next) || next == ")" || next == ";;") {
                return Some(ShellNode::List(nodes));
            }
            let chain = self.chain()?;
            nodes.push(if self.takes("&") { ShellNode::Connected(vec![chain]) } else { chain });
        }
    }

    fn list_before(&mut self, closer: &str) -> Option<Box<ShellNode>> {
        let list = self.list()?;
        self.expect(closer)?;
        Some(Box::new(list))
    }

    fn chain(&mut self) -> Option<ShellNode> {
        let mut links = vec![(true, self.pipeline()?)];
        loop {
            let after_success = self.takes("&&");
            if !after_success && !self.takes("||") {
                return Some(ShellNode::Chain(links));
            }
            self.skip_separators();
            links.push((after_success, self.pipeline()?));
        }
    }

    fn pipeline(&mut self) -> Option<ShellNode> {
        let is_negated = self.takes("!");
        let mut commands = vec![self.command()?];
        while self.takes("|") {
            self.skip_separators();
            commands.push(self.command()?);
        }
        let node = if commands.len() == 1 { commands.remove(0) } else { ShellNode::Connected(commands) };
        Some(if is_negated { ShellNode::Not(Box::new(node)) } else { node })
    }

    fn command(&mut self) -> Option<ShellNode> {
        self.descend()?;
        let mut node = if self.takes("(") {
            ShellNode::Subshell(self.list_before(")")?)
        } else if self.takes("{") {
            *self.list_before("}")?
        } else if self.takes("if") {
            self.rest_of_if()?
        } else if self.takes("while") {
            let condition = self.list_before("do")?;
            self.list_before("done")?;
            ShellNode::While(condition)
        } else if self.takes("for") {
            self.rest_of_for()?
        } else if self.takes("case") {
            self.rest_of_case()?
        } else if self.takes("function") {
            let name = self.word()?;
            self.rest_of_function(name)?
        } else {
            self.simple_command()?
        };
        if self.takes(">") {
            while self.takes(">") {}
            node = ShellNode::Connected(vec![node]);
        }
        self.depth -= 1;
        Some(node)
    }

    fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth <= MAX_DEPTH).then_some(())
    }

    fn simple_command(&mut self) -> Option<ShellNode> {
        let mut words = Vec::new();
        let mut is_redirected = false;
        loop {
            if let Some(word) = self.word() {
                words.push(word);
            } else if self.takes(">") {
                is_redirected = true;
            } else if words.first().is_some_and(|first| first == "[[") && !words.contains(&"]]".to_owned()) {
                // Between double brackets, operators are operands.
                words.push(self.peek()?.to_owned());
                self.tokens.pop();
            } else {
                break;
            }
        }
        match &words[..] {
            [name] if self.peek() == Some("(") => self.rest_of_function(name.clone()),
            _ if is_redirected => Some(ShellNode::Connected(vec![ShellNode::Command(words)])),
            [] => None,
            _ => Some(ShellNode::Command(words)),
        }
    }

    fn rest_of_function(&mut self, name: String) -> Option<ShellNode> {
        if self.takes("(") {
            self.expect(")")?;
        }
        self.skip_separators();
        Some(ShellNode::Function { name, body: Rc::new(self.command()?) })
    }

    fn rest_of_if(&mut self) -> Option<ShellNode> {
        self.descend()?;
        let condition = self.list_before("then")?;
        let then = Box::new(self.list()?);
        let otherwise = if self.takes("elif") {
            Box::new(self.rest_of_if()?)
        } else {
            self.takes("else");
            self.list_before("fi")?
        };
        self.depth -= 1;
        Some(ShellNode::If { condition, then, otherwise })
    }

    fn rest_of_for(&mut self) -> Option<ShellNode> {
        let name = self.word()?;
        let mut items = vec!["\"$@\"".to_owned()];
        if self.takes("in") {
            items = std::iter::from_fn(|| self.word()).collect();
        }
        self.skip_separators();
        self.expect("do")?;
        Some(ShellNode::For { name, items, body: self.list_before("done")? })
    }

    fn rest_of_case(&mut self) -> Option<ShellNode> {
        let word = self.word()?;
        self.expect("in")?;
        let mut arms = Vec::new();
        loop {
            self.skip_separators();
            if self.takes("esac") {
                return Some(ShellNode::Case { word, arms });
            }
            self.takes("(");
            let mut patterns = vec![self.word()?];
            while self.takes("|") {
                patterns.push(self.word()?);
            }
            self.expect(")")?;
            arms.push((patterns, self.list()?));
            self.takes(";;");
        }
    }
}
