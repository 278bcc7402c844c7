// Package logtext turns a log, as a CI service or a terminal delivers it, into
// the lines that the tests printed.
package logtext

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxBytes is the size of the largest log, once unpacked.
	MaxBytes = 2 << 30
	// maxLayers is how many times over a log may be gzipped.
	maxLayers = 2
	sniffSize = 64 << 10
)

// ErrTooLarge is returned for a log of more than MaxBytes.
var ErrTooLarge = errors.New("the log is larger than the limit of 2 GiB")

// Text is a log as UTF-8. Peek shows its start.
type Text struct{ *bufio.Reader }

// Decode unpacks gzip, converts UTF-16 and drops a byte order mark. It refuses
// other archives and binary files. A gzip stream that is cut short reads as a log
// that is cut short.
func Decode(log io.Reader) (Text, error) {
	if text, ok := log.(Text); ok {
		return text, nil
	}
	if knownSize(log) > MaxBytes {
		return Text{}, ErrTooLarge
	}
	for layer := 0; ; layer++ {
		buffered := bufio.NewReaderSize(&limited{from: log, left: MaxBytes}, sniffSize)
		head, err := buffered.Peek(sniffSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return Text{}, fmt.Errorf("reading the log: %w", err)
		}
		if !bytes.HasPrefix(head, []byte("\x1f\x8b")) {
			return decodeText(buffered, head)
		}
		if layer == maxLayers {
			return Text{}, fmt.Errorf("the log is gzipped more than %d times over", maxLayers)
		}
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return Text{}, fmt.Errorf("the log's gzip header is damaged: %w", err)
		}
		log = gunzipped{unpacked}
	}
}

// knownSize returns the size of a file or buffer, and 0 for a stream.
func knownSize(log io.Reader) int64 {
	switch sized := log.(type) {
	case interface{ Size() int64 }:
		return sized.Size()
	case fs.File:
		if info, err := sized.Stat(); err == nil {
			return info.Size()
		}
	}
	return 0
}

func decodeText(log *bufio.Reader, head []byte) (Text, error) {
	if format := binaryFormat(head); format != "" {
		return Text{}, fmt.Errorf("this is %s: give the log as plain or gzipped text", format)
	}
	if order, ok := utf16Order(head); ok {
		decoder := unicode.UTF16(order, unicode.UseBOM).NewDecoder()
		return Text{bufio.NewReaderSize(transform.NewReader(log, decoder), sniffSize)}, nil
	}
	if bytes.HasPrefix(head, []byte(byteOrderMark)) {
		_, _ = log.Discard(len(byteOrderMark)) // Peek has shown that they are there.
	}
	if !bytes.Contains(head, []byte("\n")) && bytes.Count(head, []byte("\r")) > 1 {
		return Text{bufio.NewReaderSize(carriageReturns{log}, sniffSize)}, nil
	}
	return Text{log}, nil
}

// carriageReturns reads a log whose lines end in CR alone.
type carriageReturns struct{ from io.Reader }

func (c carriageReturns) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	for i, b := range p[:n] {
		if b == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}

func binaryFormat(head []byte) string {
	for _, format := range []struct {
		offset      int
		magic, name string
	}{
		{0, "PK\x03\x04", "a zip archive"},
		{0, "\x28\xb5\x2f\xfd", "a zstd file"},
		{0, "\xfd7zXZ\x00", "an xz file"},
		{4, "1AY&SY", "a bzip2 file"},
		{0, "7z\xbc\xaf", "a 7z archive"},
		{257, "ustar\x00", "a tar archive"},
		{257, "ustar  \x00", "a tar archive"},
		{0, "\x7fELF", "a program"},
		{0, "\x89PNG", "an image"},
		{0, "\xff\xd8\xff", "an image"},
		{0, "%PDF-", "a PDF document"},
		{0, "\xff\xfe\x00\x00", "UTF-32"},
		{0, "\x00\x00\xfe\xff", "UTF-32"},
	} {
		if len(head) > format.offset && bytes.HasPrefix(head[format.offset:], []byte(format.magic)) {
			return format.name
		}
	}
	return ""
}

// utf16Order knows UTF-16 by its mark, or by the zero in every other byte of ASCII.
func utf16Order(head []byte) (unicode.Endianness, bool) {
	var zeros [2]int
	head = head[:min(len(head), 512)]
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	mostly := func(side int) bool { return zeros[side] > len(head)/4 && zeros[1-side] <= len(head)/32 }
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe")), mostly(1):
		return unicode.LittleEndian, true
	case bytes.HasPrefix(head, []byte("\xfe\xff")), mostly(0):
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}

type limited struct {
	from io.Reader
	left int64
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.from.Read(p)
	if l.left -= int64(n); l.left < 0 {
		return 0, ErrTooLarge
	}
	return n, err
}

type gunzipped struct{ from io.Reader }

func (g gunzipped) Read(p []byte) (int, error) {
	n, err := g.from.Read(p)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return n, io.EOF
	case err != nil:
		return n, fmt.Errorf("unpacking the gzipped log: %w", err)
	}
	return n, nil
}
