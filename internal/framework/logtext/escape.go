package logtext

import "bytes"

const escape = 0x1b

// caretEscape is how some log viewers spell the start of a colour code.
const caretEscape = "^[["

func hasEscapes(text []byte) bool {
	return bytes.IndexByte(text, escape) >= 0 || bytes.IndexByte(text, 0) >= 0 ||
		bytes.IndexByte(text, '^') >= 0 && bytes.Contains(text, []byte(caretEscape))
}

// appendPlain appends text without its terminal escape sequences and NULs.
func appendPlain(plain, text []byte) []byte {
	for i := 0; i < len(text); {
		switch b := text[i]; {
		case b == escape:
			length := sequenceLength(text[i+1:])
			if returnsCarriage(text[i+1 : i+1+length]) {
				plain = append(plain, '\r')
			}
			i += 1 + length
		case b == '^' && caretLength(text[i:]) > 0:
			i += caretLength(text[i:])
		case b == 0:
			i++
		default:
			plain = append(plain, b)
			i++
		}
	}
	return plain
}

// sequenceLength measures what follows an escape character, by ECMA-48.
func sequenceLength(text []byte) int {
	if len(text) == 0 {
		return 0
	}
	switch text[0] {
	case '[':
		return throughFinal(text, 1, 0x3f)
	case ']', '_', 'P', '^', 'X':
		return stringLength(text)
	default:
		return throughFinal(text, 0, 0x2f)
	}
}

// throughFinal skips the bytes from space to last, and the final byte after them.
func throughFinal(text []byte, i int, last byte) int {
	for i < len(text) && text[i] >= ' ' && text[i] <= last {
		i++
	}
	if i < len(text) && text[i] > last && text[i] <= '~' {
		i++
	}
	return i
}

// stringLength measures a hyperlink, a window title, a Buildkite timestamp or a Jenkins note.
func stringLength(text []byte) int {
	switch end := bytes.IndexAny(text, "\a\x1b"); {
	case end < 0:
		return 1
	case text[end] == '\a':
		return end + 1
	default:
		return end
	}
}

func returnsCarriage(sequence []byte) bool {
	return string(sequence) == "[G" || string(sequence) == "[0G" || string(sequence) == "[1G"
}

// caretLength measures a spelled-out colour code, or returns 0. It is strict,
// since "^[[" also starts regular expressions.
func caretLength(text []byte) int {
	if !hasPrefix(text, caretEscape) {
		return 0
	}
	i := len(caretEscape)
	for i < len(text) && (isDigit(text[i]) || text[i] == ';') {
		i++
	}
	if i < len(text) && (text[i] == 'm' || text[i] == 'K') {
		return i + 1
	}
	return 0
}
