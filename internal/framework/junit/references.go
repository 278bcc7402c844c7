package junit

import (
	"bytes"
	"strconv"

	"golang.org/x/text/transform"
)

const longestReference = len("&#x0001B;")

// controlReferences turns a reference to a character that XML forbids, such as
// &#27;, into U+FFFD. Several tools write them, and the decoder would stop there.
type controlReferences struct{ transform.NopResetter }

func (controlReferences) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		rest := src[read:]
		width := bytes.IndexByte(rest[1:], '&') + 1
		if width == 0 {
			width = len(rest)
		}
		if rest[0] == '&' && width == len(rest) && width < longestReference && !atEOF {
			return written, read, transform.ErrShortSrc
		}
		if len(dst)-written < longestReference {
			return written, read, transform.ErrShortDst
		}
		if length := forbiddenReference(rest); length > 0 {
			written += copy(dst[written:], "\uFFFD")
			read += length
			continue
		}
		n := copy(dst[written:], rest[:width])
		written, read = written+n, read+n
	}
	return written, read, nil
}

// forbiddenReference returns the length of such a reference at the start of text, or zero.
func forbiddenReference(text []byte) int {
	if !bytes.HasPrefix(text, []byte("&#")) {
		return 0
	}
	end := bytes.IndexByte(text[:min(len(text), longestReference)], ';')
	if end < 0 {
		return 0
	}
	digits, hexadecimal := bytes.CutPrefix(text[2:end], []byte("x"))
	base := 10
	if hexadecimal {
		base = 16
	}
	code, err := strconv.ParseUint(string(digits), base, 16)
	if err != nil || allowedRune(rune(code)) == rune(code) {
		return 0
	}
	return end + 1
}
