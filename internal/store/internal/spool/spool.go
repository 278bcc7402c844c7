// Package spool makes a stream readable more than once.
package spool

import (
	"io"
	"os"
)

// Copy returns all of r in a temporary file, positioned at its start, and its
// size. The file has no name, so closing it or a crash frees its space.
func Copy(r io.Reader) (*os.File, int64, error) {
	file, err := os.CreateTemp("", "retrial-spool-")
	if err != nil {
		return nil, 0, err
	}
	var size int64
	if err = os.Remove(file.Name()); err == nil {
		size, err = io.Copy(file, r)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, size, nil
}
