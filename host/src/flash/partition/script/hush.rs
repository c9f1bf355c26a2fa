//! The syntax of U-Boot's shell, hush. What makes no sense is skipped, so any text parses.

use std::iter::Peekable;
use std::vec;

/// Blocks that lie deeper than this are read as plain commands.
const MAX_DEPTH: usize = 32;

/// When a command runs, by the status of the one before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    Always,
    /// After `&&`.
    OnSuccess,
    /// After `||`.
    OnFailure,
}

pub(crate) type List = Vec<(When, Command)>;

/// Words keep their quotes and variables.
pub(crate) enum Command {
    Simple(Vec<String>),
    If { condition: List, then: List, otherwise: List },
    For { variable: String, words: Vec<String>, body: List },
}

enum Token {
    Word(String),
    /// The end of a command, and when the next one runs.
    End(When),
}

pub(crate) fn parse(script: &str) -> List {
    Parser(tokens(script).into_iter().peekable()).list(&[], 0).0
}

fn tokens(script: &str) -> Vec<Token> {
    let (mut tokens, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = script.chars().filter(|&c| c != '\r').chain(['\n']).peekable();
    while let Some(character) = characters.next() {
        let end = match character {
            '\\' if quote != Some('\'') => {
                word.extend(
                    characters.next().filter(|&c| c != '\n').into_iter().flat_map(|c| ['\\', c]),
                );
                continue;
            }
            '"' | '\'' if quote.is_none_or(|open| open == character) => {
                quote = quote.xor(Some(character));
                word.push(character);
                continue;
            }
            '#' if word.is_empty() => {
                while characters.next_if(|&c| c != '\n').is_some() {}
                continue;
            }
            ' ' | '\t' if quote.is_none() => None,
            ';' | '\n' if quote.is_none() => Some(When::Always),
            '&' | '|' if quote.is_none() && characters.next_if_eq(&character).is_some() => {
                Some(if character == '&' { When::OnSuccess } else { When::OnFailure })
            }
            _ => {
                word.push(character);
                continue;
            }
        };
        tokens.extend((!word.is_empty()).then(|| Token::Word(std::mem::take(&mut word))));
        tokens.extend(end.map(Token::End));
    }
    tokens
}

struct Parser(Peekable<vec::IntoIter<Token>>);

impl Parser {
    /// The commands up to one of the keywords in `ends`, and that keyword.
    fn list(&mut self, ends: &[&str], depth: usize) -> (List, String) {
        let (mut list, mut when) = (List::new(), When::Always);
        while let Some(token) = self.0.next() {
            let command = match token {
                Token::End(When::Always) => continue,
                Token::End(next) => {
                    when = next;
                    continue;
                }
                Token::Word(word) if ends.contains(&&*word) => return (list, word),
                Token::Word(word) => self.command(word, depth + 1),
            };
            list.push((std::mem::replace(&mut when, When::Always), command));
        }
        (list, String::new())
    }

    fn command(&mut self, first: String, depth: usize) -> Command {
        match if depth < MAX_DEPTH { &*first } else { "" } {
            "if" => {
                let (condition, _) = self.list(&["then"], depth);
                let (then, end) = self.list(&["elif", "else", "fi"], depth);
                let otherwise = match &*end {
                    "elif" => vec![(When::Always, self.command("if".into(), depth + 1))],
                    "else" => self.list(&["fi"], depth).0,
                    _ => List::new(),
                };
                Command::If { condition, then, otherwise }
            }
            // One round of a loop shows what it loads.
            "while" | "until" => {
                let (condition, then) =
                    (self.list(&["do"], depth).0, self.list(&["done"], depth).0);
                Command::If { condition, then, otherwise: List::new() }
            }
            "for" => {
                let mut words = self.words().into_iter();
                let variable = words.next().unwrap_or_default();
                self.list(&["do"], depth);
                let body = self.list(&["done"], depth).0;
                Command::For { variable, words: words.skip(1).collect(), body }
            }
            _ => Command::Simple([vec![first], self.words()].concat()),
        }
    }

    fn words(&mut self) -> Vec<String> {
        let mut words = Vec::new();
        while let Some(Token::Word(word)) = self.0.next_if(|it| matches!(it, Token::Word(_))) {
            words.push(word);
        }
        words
    }
}

/// The arguments that a word becomes, once its variables are replaced and its quotes are gone.
pub(crate) fn expand(word: &str, mut value_of: impl FnMut(&str) -> String) -> Vec<String> {
    let (mut text, mut quote, mut is_quoted) = (String::new(), None, false);
    let mut characters = word.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' if quote != Some('\'') => text.extend(characters.next()),
            '"' | '\'' if quote.is_none_or(|open| open == character) => {
                (quote, is_quoted) = (quote.xor(Some(character)), true);
            }
            '$' if quote != Some('\'') => {
                let is_braced = characters.next_if_eq(&'{').is_some();
                let is_in_name =
                    |c: &char| if is_braced { *c != '}' } else { c.is_alphanumeric() || *c == '_' };
                let name = String::from_iter(std::iter::from_fn(|| characters.next_if(is_in_name)));
                characters.next_if(|_| is_braced);
                text += &value_of(&name);
            }
            _ => text.push(character),
        }
    }
    if is_quoted { vec![text] } else { text.split_whitespace().map(String::from).collect() }
}
