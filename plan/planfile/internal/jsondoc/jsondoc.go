// Package jsondoc walks a JSON document and keeps each value's place, which
// encoding/json forgets, so that a message can give the line.
package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
)

// Kind is the type of a JSON value.
type Kind uint8

// The kinds. The zero Value is Absent.
const (
	Absent Kind = iota
	Object
	Array
	String
	Number
	Literal // true, false or null
)

func (k Kind) String() string {
	return [...]string{"nothing", "an object", "a list", "a string", "a number", "a literal"}[k]
}

// A Value is a piece of a valid document.
type Value struct {
	Raw  []byte
	Line int
}

// An Error is a fault at a line of the document.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Errorf makes an error at v's line.
func (v Value) Errorf(format string, args ...any) error {
	return &Error{v.Line, fmt.Errorf(format, args...)}
}

// Parse checks data and returns its one value.
func Parse(data []byte) (Value, error) {
	if !json.Valid(data) {
		err := json.Unmarshal(data, new(json.RawMessage))
		line := 1
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line += bytes.Count(data[:max(syntax.Offset-1, 0)], []byte{'\n'})
		}
		return Value{}, &Error{line, fmt.Errorf("not JSON: %w", err)}
	}
	c := cursor{data, 1}
	root, _ := c.next()
	return root, nil
}

// Kind gives v's type.
func (v Value) Kind() Kind {
	if len(v.Raw) == 0 {
		return Absent
	}
	switch v.Raw[0] {
	case '{':
		return Object
	case '[':
		return Array
	case '"':
		return String
	case 't', 'f', 'n':
		return Literal
	}
	return Number
}

// Text is a string's content, or any other value as it was written.
func (v Value) Text() string {
	if v.Kind() != String {
		return string(v.Raw)
	}
	if bytes.IndexByte(v.Raw, '\\') < 0 {
		return string(v.Raw[1 : len(v.Raw)-1])
	}
	var s string
	_ = json.Unmarshal(v.Raw, &s) // Parse has found it valid
	return s
}

// Elements yields the values of a list, and nothing for other kinds.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != Array {
			return
		}
		for c := (cursor{v.Raw[1:], v.Line}); ; {
			if element, ok := c.next(); !ok || !yield(element) {
				return
			}
		}
	}
}

// Members yields the keys and values of an object in order, and nothing for other kinds.
func (v Value) Members() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		if v.Kind() != Object {
			return
		}
		for c := (cursor{v.Raw[1:], v.Line}); ; {
			key, ok := c.next()
			if !ok {
				return
			}
			if value, _ := c.next(); !yield(key, value) {
				return
			}
		}
	}
}

type cursor struct {
	rest []byte
	line int
}

// next returns the following value, or false at the end of the list or object.
func (c *cursor) next() (Value, bool) {
	for len(c.rest) > 0 && isSeparator(c.rest[0]) {
		if c.rest[0] == '\n' {
			c.line++
		}
		c.rest = c.rest[1:]
	}
	if len(c.rest) == 0 || c.rest[0] == ']' || c.rest[0] == '}' {
		return Value{}, false
	}
	v := Value{c.rest[:valueLength(c.rest)], c.line}
	c.rest = c.rest[len(v.Raw):]
	c.line += bytes.Count(v.Raw, []byte{'\n'})
	return v, true
}

func isSeparator(b byte) bool { return b <= ' ' || b == ',' || b == ':' }

func valueLength(data []byte) int {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch b := data[i]; {
		case b == '"':
			for i++; data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case b == '{' || b == '[':
			depth++
		case depth > 0 && (b == '}' || b == ']'):
			depth--
		case depth == 0 && (b == '}' || b == ']' || isSeparator(b)):
			return i
		}
	}
	return len(data)
}
