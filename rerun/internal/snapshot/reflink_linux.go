package snapshot

import (
	"os"

	"golang.org/x/sys/unix"
)

func reflink(to, from *os.File) bool {
	return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil
}
