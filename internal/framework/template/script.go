package template

import (
	"slices"
	"strings"

	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/framework/junit"
)

// maxNames is how many bytes of names replace one {tests}. A longer subset takes several commands.
const maxNames = 1 << 20

// step is a script and the tests that it runs.
type step struct {
	script string
	tests  []framework.Test
}

// steps returns the scripts that run the tests in order.
func (s Spec) steps(tests []framework.Test, separately bool) []step {
	separately = separately || !strings.Contains(s.Run, "{tests}")
	var steps []step
	start, size := 0, 0
	for i, test := range tests {
		if size += len(test.Name) + len("\x00pointer "); separately || size > maxNames || i == len(tests)-1 {
			steps = append(steps, step{script: fill(s.Run, tests[start:i+1]), tests: tests[start : i+1]})
			start, size = i+1, 0
		}
	}
	return steps
}

// fill replaces the placeholders. A name is data wherever they stand: bare, or
// inside the template's own single or double quotes.
func fill(template string, tests []framework.Test) string {
	last := tests[len(tests)-1]
	classname, name := junit.Split(last)
	values := map[string][]string{"{test}": {last.Name}, "{name}": {name}, "{classname}": {classname}}
	for _, test := range tests {
		values["{tests}"] = append(values["{tests}"], test.Name)
	}
	var out strings.Builder
	var state quoteState
	for rest := template; rest != ""; {
		word := rest[:strings.IndexByte(rest, '}')+1]
		if names, ok := values[word]; ok && !strings.HasSuffix(out.String(), "$") {
			out.WriteString(state.quote(names))
			rest = rest[len(word):]
			continue
		}
		atWord := out.Len() == 0 || strings.ContainsAny(out.String()[out.Len()-1:], " \t\n")
		width := state.advance(rest, atWord)
		out.WriteString(rest[:width])
		rest = rest[width:]
	}
	return out.String()
}

// quoteState holds the quotes and parentheses that are open, innermost last.
type quoteState []byte

func (q quoteState) top() byte {
	if len(q) == 0 {
		return 0
	}
	return q[len(q)-1]
}

// advance reads the start of text, and returns how many bytes that was.
func (q *quoteState) advance(text string, atWord bool) int {
	top, c := q.top(), text[0]
	switch {
	case c == top && c != '(', c == ')' && top == '(':
		*q = (*q)[:len(*q)-1]
	case top == '\'':
	case c == '\\':
		return min(2, len(text))
	case strings.HasPrefix(text, "$("):
		*q = append(*q, '(')
		return 2
	case top == '"':
	case c == '#' && atWord:
		return strings.IndexByte(text+"\n", '\n')
	case c == '"', c == '\'', c == '(':
		*q = append(*q, c)
	}
	return 1
}

// quote steps out of an open quote, writes the names as words, and steps back in.
func (q quoteState) quote(names []string) string {
	words := slices.Clone(names)
	for i, name := range names {
		words[i] = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	if top := q.top(); top == '"' || top == '\'' {
		return string(top) + strings.Join(words, `" "`) + string(top)
	}
	return strings.Join(words, " ")
}
