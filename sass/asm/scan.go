package asm

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// An Error says where the source went wrong. Lines and columns count from 1.
type Error struct {
	File         string
	Line, Column int
	Msg          string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, e.Msg) }

// A cursor reads one statement. Its first error sticks, and later reads give zero values.
type cursor struct {
	text         string
	line, column int // of text[0]
	at           int
	err          *Error
}

// statements yields the text between semicolons and line ends, with comments blanked out.
func statements(source string) iter.Seq[*cursor] {
	return func(yield func(*cursor) bool) {
		number, opened := 0, cursor{} // opened is where the current /* comment began
		for line := range strings.Lines(source) {
			number++
			text := []byte(strings.TrimRight(line, "\r\n"))
			start, quoted := 0, false
			for i := 0; i <= len(text); i++ {
				switch pair := string(text[i:min(i+2, len(text))]); {
				case i == len(text) || opened.line == 0 && !quoted && (text[i] == ';' || pair == "//"):
					if c := (cursor{text: string(text[start:i]), line: number, column: start + 1}); !c.done() && !yield(&c) {
						return
					}
					if start = i + 1; pair == "//" {
						i = len(text)
					}
				case opened.line != 0 && pair == "*/":
					opened, text[i], text[i+1] = cursor{}, ' ', ' '
				case opened.line != 0:
					text[i] = ' '
				case text[i] == '"':
					quoted = !quoted
				case quoted && len(pair) == 2 && text[i] == '\\':
					i++
				case !quoted && pair == "/*":
					opened, text[i], text[i+1] = cursor{line: number, column: i + 1}, ' ', ' '
				}
			}
		}
		if opened.line != 0 {
			opened.fail(0, "expected */ to close this comment")
			yield(&opened)
		}
	}
}

func (c *cursor) fail(at int, format string, args ...any) {
	if c.err == nil {
		c.err = &Error{Line: c.line, Column: c.column + at, Msg: fmt.Sprintf(format, args...)}
	}
}

// expected fails at the next token.
func (c *cursor) expected(what string) {
	if c.done() {
		c.fail(c.at, "expected %s", what)
	} else {
		c.fail(c.at, "expected %s, found %.40q", what, strings.TrimSpace(c.text[c.at:]))
	}
}

// next skips spaces and returns the position of the next token.
func (c *cursor) next() int {
	for c.at < len(c.text) && (c.text[c.at] == ' ' || c.text[c.at] == '\t') {
		c.at++
	}
	return c.at
}

func (c *cursor) done() bool { return c.next() == len(c.text) }

func (c *cursor) take(token string) bool {
	ok := c.err == nil && strings.HasPrefix(c.text[c.next():], token)
	if ok {
		c.at += len(token)
	}
	return ok
}

func (c *cursor) need(token string) {
	if !c.take(token) {
		c.expected(strconv.Quote(token))
	}
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isNameByte(b byte) bool {
	return 'a' <= b|0x20 && b|0x20 <= 'z' || isDigit(b) || b == '_' || b == '.' || b == '$'
}

// word reads the letters, digits and _ . $ that come next, if any.
func (c *cursor) word() string {
	start := c.next()
	for c.at < len(c.text) && isNameByte(c.text[c.at]) {
		c.at++
	}
	return c.text[start:c.at]
}

func (c *cursor) atQuote() bool { return strings.HasPrefix(c.text[c.next():], `"`) }

func (c *cursor) quoted() string {
	literal, err := strconv.QuotedPrefix(c.text[c.next():])
	if err != nil || !c.atQuote() {
		c.expected("a string in double quotes")
		return ""
	}
	c.at += len(literal)
	text, _ := strconv.Unquote(literal)
	return text
}

// name reads a symbol, which is quoted if it has other characters than a word.
func (c *cursor) name(what string) string {
	start, name := c.next(), ""
	if c.atQuote() {
		name = c.quoted()
	} else if start < len(c.text) && !isDigit(c.text[start]) {
		name = c.word()
	}
	if name == "" || strings.Contains(name, "\x00") {
		c.at = start
		c.expected(what)
	}
	return name
}

func quoteName(name string) string {
	for i := range len(name) {
		if !isNameByte(name[i]) || i == 0 && isDigit(name[i]) {
			return strconv.Quote(name)
		}
	}
	return name
}

// number reads a whole number from 0 to limit.
func (c *cursor) number(what string, limit uint64) uint64 {
	start := c.next()
	n, err := parseUint(c.word())
	if err != nil || n > limit {
		c.at = start
		c.expected(fmt.Sprintf("%s from 0 to %d", what, limit))
		return 0
	}
	return n
}

// parseUint reads decimal, 0x and 0b numbers. A leading zero does not mean octal.
func parseUint(s string) (uint64, error) {
	if len(s) > 1 && isDigit(s[1]) {
		return strconv.ParseUint(s, 10, 64)
	}
	return strconv.ParseUint(s, 0, 64)
}

// An address is a symbol plus an offset, as in table+16.
type address struct {
	name   string
	offset int64
	at     int
}

func (c *cursor) address() address {
	a := address{at: c.next(), name: c.name("a symbol")}
	if c.take("+") {
		a.offset = int64(c.number("an offset", 1<<63-1))
	} else if c.take("-") {
		a.offset = -int64(c.number("an offset", 1<<63))
	}
	return a
}
