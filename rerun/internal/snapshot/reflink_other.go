//go:build !linux

package snapshot

import "os"

func reflink(_, _ *os.File) bool { return false }
