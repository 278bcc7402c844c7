// Package spool keeps a download on disk while it is read more than once.
package spool

import (
	"errors"
	"io"
	"os"
)

// ErrTooLarge says that the content is over the limit.
var ErrTooLarge = errors.New("too large")

// File is content in a temporary file that has no name, so that a crash leaves nothing behind.
type File struct {
	file *os.File
	size int64
}

// Copy stores at most limit bytes. If filter is set, they are written through it.
func Copy(content io.Reader, limit int64, filter func(io.Writer) io.WriteCloser) (*File, error) {
	file, err := os.CreateTemp("", "retrial-")
	if err != nil {
		return nil, err
	}
	spooled := &File{file: file}
	if err := errors.Join(os.Remove(file.Name()), spooled.fill(content, limit, filter)); err != nil {
		file.Close()
		return nil, err
	}
	return spooled, nil
}

func (f *File) fill(content io.Reader, limit int64, filter func(io.Writer) io.WriteCloser) error {
	sink, flush := io.Writer(f.file), func() error { return nil }
	if filter != nil {
		filtered := filter(f.file)
		sink, flush = filtered, filtered.Close
	}
	n, err := io.Copy(sink, io.LimitReader(content, limit+1))
	if err = errors.Join(err, flush()); err != nil {
		return err
	}
	if n > limit {
		return ErrTooLarge
	}
	f.size, err = f.file.Seek(0, io.SeekCurrent)
	return err
}

// Reader reads the content from its start.
func (f *File) Reader() *io.SectionReader { return io.NewSectionReader(f.file, 0, f.size) }

// Close frees the space. A nil File has none.
func (f *File) Close() {
	if f != nil {
		f.file.Close()
	}
}
