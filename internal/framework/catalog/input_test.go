package catalog_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/framework/catalog"
	ft "github.com/retrial-ci/retrial/internal/framework/frameworktest"
)

func prefixed(prefix string) func(string) string {
	return func(log string) string {
		return prefix + strings.ReplaceAll(strings.TrimSuffix(log, "\n"), "\n", "\n"+prefix) + "\n"
	}
}

// twoRanks interleaves two copies of a log, of which the second lags by three lines.
func twoRanks(format string) func(string) string {
	return func(log string) string {
		lines := slices.Collect(strings.Lines(log))
		var mixed strings.Builder
		for i := range len(lines) + 3 {
			for rank, at := range []int{i, i - 3} {
				if at >= 0 && at < len(lines) {
					fmt.Fprintf(&mixed, format+"%s\n", rank, strings.TrimSuffix(lines[at], "\n"))
				}
			}
		}
		return mixed.String()
	}
}

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
	return func(log string) string {
		encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(log)
		return encoded
	}
}

func gzipped(log string) string {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = io.WriteString(writer, log)
	_ = writer.Close()
	return packed.String()
}

func disguises() map[string]func(string) string {
	return map[string]func(string) string{
		"padded": func(log string) string { return strings.ReplaceAll(log, "\n", "   \n") },
		"CRLF":   func(log string) string { return strings.ReplaceAll(log, "\n", "\r\n") },
		"CR":     func(log string) string { return strings.ReplaceAll(log, "\n", "\r") },
		"BOM":    func(log string) string { return "\uFEFF" + log },
		"colour": func(log string) string {
			return prefixed("\x1b[1;31m")(strings.ReplaceAll(log, "\n", "\x1b(B\x1b[m\n"))
		},
		"redraws":            prefixed("fetching 10%\rfetching 99%\r\x1b[K"),
		"Actions":            prefixed("2026-01-02T03:04:05.1234567Z "),
		"gh":                 prefixed("gpu tests\tRun make\t2026-01-02T03:04:05.1234567Z "),
		"Jenkins":            prefixed("[2026-01-02T03:04:05.123Z] "),
		"Jenkins plain":      prefixed("03:04:05 "),
		"Jenkins pipeline":   prefixed("03:04:05  "),
		"Buildkite":          prefixed("\x1b_bk;t=1767323045123\a"),
		"docker build":       prefixed("#12 3.456 "),
		"Open MPI":           twoRanks("[1,%d]<stdout>:"),
		"Open MPI 5":         twoRanks("[prterun-node-77@1,%d]<stdout>: "),
		"MPICH":              twoRanks("[%d] "),
		"torchrun":           twoRanks("[default%d]:"),
		"UTF-16":             utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 big, no BOM": utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"gzip":               gzipped,
		"gzipped UTF-16":     func(log string) string { return gzipped(utf16(unicode.LittleEndian, unicode.UseBOM)(log)) },
		"invalid bytes":      func(log string) string { return "a\xff\xfe\x00\xc3(\n" + log },
		"no last line end":   func(log string) string { return strings.TrimSuffix(log, "\n") },
	}
}

// verdicts is what must survive any disguise.
func verdicts(runs []framework.Run) []string {
	verdicts := ft.Outcomes(runs...)
	for name, signature := range ft.Signatures(runs...) {
		verdicts = append(verdicts, name+" "+signature)
	}
	slices.Sort(verdicts)
	return verdicts
}

func checkDisguises(t *testing.T, path string) {
	log := regexp.MustCompile(`(?m)^\x{FEFF}?\d{4}-\S+Z |\r+$|##\[.*`).ReplaceAllString(string(read(t, path)), "")
	want := verdicts(parse(t, []byte(log)))
	for name, disguise := range disguises() {
		if diff := cmp.Diff(want, verdicts(parse(t, []byte(disguise(log))))); diff != "" {
			t.Errorf("%s as %s (-clean +disguised):\n%s", filepath.Base(path), name, diff)
		}
	}
}

func TestADisguisedLogReadsLikeTheCleanOne(t *testing.T) {
	checkDisguises(t, "testdata/mixed.log")
}

func TestDisguisedSamples(t *testing.T) {
	for _, path := range samples(t, "framework-logs") {
		if filepath.Ext(path) == ".log" {
			checkDisguises(t, path)
		}
	}
}

func mixedFailures() []string {
	return []string{"gotest TestRate", "gtest Cache.Evict", "pytest tests/test_tool.py::test_binary", "unittest test_io.Files.test_read"}
}

func TestOneJobRunsSeveralFrameworks(t *testing.T) {
	runs, err := catalog.Parse(iotest.OneByteReader(bytes.NewReader(read(t, "testdata/mixed.log"))))
	if err != nil {
		t.Fatal(err)
	}
	var order []string
	for _, run := range runs {
		order = append(order, run.Framework)
	}
	if !slices.Equal(order, []string{"gtest", "pytest", "gotest", "unittest"}) || !slices.Equal(failedNames(runs), mixedFailures()) {
		t.Errorf("runs %q, failures %q", order, failedNames(runs))
	}
}

func TestATenMegabyteLineKeepsItsEnd(t *testing.T) {
	log := strings.Replace(string(read(t, "testdata/mixed.log")), "--- FAIL", strings.Repeat("x", 10<<20)+"--- FAIL", 1)
	if got := failedNames(parse(t, []byte(log))); !slices.Equal(got, mixedFailures()) {
		t.Errorf("failures %q", got)
	}
}

func TestAFailureOnOneRankCounts(t *testing.T) {
	const log = "0: [==========] Running 1 test from 1 test suite.\n0: [ RUN      ] A.B\n1: [ RUN      ] A.B\n" +
		"0: [       OK ] A.B (0 ms)\n1: a.cc:3: Failure\n1: lost\n1: [  FAILED  ] A.B (0 ms)\n"
	if got := ft.Outcomes(parse(t, []byte(log))...); !slices.Equal(got, []string{"A.B failed"}) {
		t.Errorf("outcomes %q", got)
	}
}

func TestTheEndOfAStepEndsTheRunningTest(t *testing.T) {
	const log = "=== RUN   TestA\n##[error]Process completed with exit code 139.\n=== RUN   TestB\n##[error]The operation was canceled.\n"
	if got := ft.Outcomes(parse(t, []byte(log))...); !slices.Equal(got, []string{"TestA crash", "TestB hang"}) {
		t.Errorf("outcomes %q", got)
	}
}

func TestACutGzipStreamIsACutLog(t *testing.T) {
	packed := gzipped(string(read(t, "testdata/mixed.log")))
	if got := failedNames(parse(t, []byte(packed[:len(packed)-10]))); !slices.Equal(got, mixedFailures()) {
		t.Errorf("failures %q", got)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	damaged := []byte(gzipped("some text\n"))
	damaged[len(damaged)-6]++
	for want, input := range map[string]io.Reader{
		"a zstd file":       strings.NewReader("\x28\xb5\x2f\xfd...."),
		"a program":         strings.NewReader("\x7fELF...."),
		"more than 2 times": strings.NewReader(gzipped(gzipped(gzipped("x")))),
		"checksum":          bytes.NewReader(damaged),
		"cable unplugged":   iotest.ErrReader(errors.New("cable unplugged")),
	} {
		if _, err := catalog.Parse(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(framework.ReadSource("testdata/mixed.log"))
	for _, disguise := range disguises() {
		f.Add([]byte(disguise("=== RUN   TestA\n[ RUN      ] A.B\na.py::test_a FAILED\n")))
	}
	f.Fuzz(func(t *testing.T, log []byte) {
		runs, _ := catalog.Parse(bytes.NewReader(log)) // Some inputs are refused.
		for _, run := range runs {
			for _, result := range run.Failed() {
				if result.Failure == nil || result.Failure.Signature == "" {
					t.Errorf("%+v has no signature", result)
				}
			}
		}
	})
}
