package framework

import "os"

const maxSourceBytes = 16 << 20

// ReadSource returns a file of the project under test, or nil if it cannot be read.
// The project is not trusted, so pipes, devices and huge files are left alone.
func ReadSource(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxSourceBytes {
		return nil
	}
	text, _ := os.ReadFile(path)
	return text
}
