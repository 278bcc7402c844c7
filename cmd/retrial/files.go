package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// standardStream is the file name that stands for standard input or output.
const standardStream = "-"

func openInput(path string) (*os.File, error) {
	if path == standardStream {
		return os.Stdin, nil
	}
	return os.Open(path)
}

// writeOutput writes a file that a flag names, if it names one.
func writeOutput(path string, write func(io.Writer) error) error {
	switch path {
	case "":
		return nil
	case standardStream:
		return write(os.Stdout)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// checkOutput refuses a path that writeOutput could not write, before the work that it would lose.
func checkOutput(flag, path string) error {
	if path == "" || path == standardStream {
		return nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s: %s is a folder", flag, path)
	}
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil {
			if !info.IsDir() {
				return fmt.Errorf("%s: %s is not a folder", flag, dir)
			}
			return nil
		}
		if dir == filepath.Dir(dir) {
			return nil
		}
	}
}
