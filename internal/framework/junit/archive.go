package junit

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/retrial-ci/retrial/internal/framework"
)

// The limits of an archive. Only its XML files count towards the unpacked size.
const (
	MaxArchiveSize = 1 << 30
	MaxEntries     = 20_000
	MaxUnpacked    = 512 << 20
)

// ParseArchive reads an Actions artifact: a zip file, or one report as it is. It
// returns a run for each report, and passes over other files. If some reports
// cannot be read it returns the rest, with an error that names them.
func ParseArchive(r io.ReaderAt, size int64) ([]framework.Run, error) {
	if size > MaxArchiveSize {
		return nil, fmt.Errorf("the artifact is larger than the limit of %d MiB", MaxArchiveSize>>20)
	}
	var magic [2]byte
	if n, _ := r.ReadAt(magic[:], 0); string(magic[:n]) != "PK" {
		run, err := Parse(io.NewSectionReader(r, 0, size))
		if err != nil {
			return nil, err
		}
		return []framework.Run{run}, nil
	}
	archive, err := zip.NewReader(r, size)
	if err != nil {
		return nil, fmt.Errorf("the artifact is a truncated or damaged zip file: %w", err)
	}
	files, err := xmlFiles(archive)
	if err != nil {
		return nil, err
	}
	return parseEntries(files)
}

// xmlFiles can trust the stated sizes, because package zip refuses to unpack more.
func xmlFiles(archive *zip.Reader) ([]*zip.File, error) {
	if len(archive.File) > MaxEntries {
		return nil, fmt.Errorf("the artifact has more than the limit of %d files", MaxEntries)
	}
	var files []*zip.File
	var unpacked uint64
	for _, file := range archive.File {
		base := strings.ToLower(path.Base(file.Name))
		if !strings.HasSuffix(base, ".xml") || strings.HasPrefix(base, "._") {
			continue
		}
		if file.UncompressedSize64 > MaxUnpacked-unpacked {
			return nil, fmt.Errorf("the artifact's reports unpack to more than the limit of %d MiB", MaxUnpacked>>20)
		}
		unpacked += file.UncompressedSize64
		files = append(files, file)
	}
	return files, nil
}

func parseEntries(files []*zip.File) ([]framework.Run, error) {
	var runs []framework.Run
	var failures []error
	tests := 0
	for _, file := range files {
		run, err := parseEntry(file)
		if tests += len(run.Results); tests > MaxTests {
			return nil, fmt.Errorf("the artifact has more than the limit of %d tests", MaxTests)
		}
		if err == nil {
			runs = append(runs, run)
		} else if !errors.Is(err, ErrNotReport) {
			failures = append(failures, fmt.Errorf("%q: %w", file.Name, err))
		}
	}
	if len(runs) == 0 && len(failures) == 0 {
		return nil, errors.New("the artifact holds no JUnit report")
	}
	return runs, errors.Join(failures...)
}

func parseEntry(file *zip.File) (framework.Run, error) {
	report, err := file.Open()
	if err != nil {
		return framework.Run{}, err
	}
	defer report.Close()
	return Parse(report)
}
