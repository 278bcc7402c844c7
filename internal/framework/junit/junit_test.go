package junit

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/retrial-ci/retrial/internal/framework/frameworktest"
)

const report = `<?xml version="1.0" encoding="UTF-8"?>
<!-- nightly -->
<testsuites time="1,234.5"><testsuite name="outer"><testsuite name="inner">
  <testcase classname="a.B" name="café" time="0,5"/>
  <testcase classname="a.B" name="rerun"/>
  <testcase classname="a.B" name="rerun"><failure message="x &lt; y&#27;[0m & z">tests/b.py:9: AssertionError</failure></testcase>
  <testcase classname="a.B" name="flaky"><flakyFailure message="once"><error/></flakyFailure></testcase>
  <testcase classname="a.B" name="expected"><skipped/><failure/></testcase>
  <testcase name="disabled" status="notrun"/>
  <testcase name="slow"><failure type="test timeout"/><system-out>waiting` + "\x1b" + `[0m</system-out></testcase>
  <testcase name="setup"><error><![CDATA[src/s.cc:4
no device]]></error></testcase>
</testsuite></testsuite></testsuites>`

func TestParseReadsAReportHoweverItIsSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(report, "UTF-8", "UTF-16", 1))
	latin, _ := charmap.ISO8859_1.NewEncoder().String(strings.Replace(report, "UTF-8", "ISO-8859-1", 1))
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, report)
	packer.Close()
	want := []string{
		"a.B.café passed", "a.B.rerun failed", "a.B.flaky passed", "a.B.expected skipped",
		"disabled skipped", "slow hang", "setup failed",
	}
	for name, saved := range map[string]string{
		"plain": report, "BOM": "\uFEFF" + report, "CRLF": strings.ReplaceAll(report, "\n", "\r\n"),
		"UTF-16": utf16, "Latin-1": latin, "gzip": packed.String(), "twice": report + "\n" + report,
		"invalid byte": strings.Replace(report, "waiting", "\xff", 1), "blank line": "\n" + report,
	} {
		run, err := Parse(iotest.OneByteReader(strings.NewReader(saved)))
		if diff := cmp.Diff(want, frameworktest.Outcomes(run)); err != nil || diff != "" || !Sniff([]byte(saved)) {
			t.Errorf("%s: sniffed %v, %v %s", name, Sniff([]byte(saved)), err, diff)
		}
	}
}

func TestParseKeepsMessagesPlacesAndTimes(t *testing.T) {
	run, err := Parse(strings.NewReader(report))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, result := range run.Failed() {
		got = append(got, fmt.Sprintf("%s:%d %s", result.Failure.File, result.Failure.Line, result.Failure.Message))
	}
	if diff := cmp.Diff([]string{"tests/b.py:9 x < y & z", ":0 test timeout", "src/s.cc:4 no device"}, got); diff != "" {
		t.Error(diff)
	}
	if run.Seconds != 1234.5 || run.Results[0].Seconds != 0.5 || run.Failed()[1].Failure.Excerpt != "waiting" {
		t.Errorf("got %+v", run)
	}
	if class, name := Split(run.Results[0].Test); class != "a.B" || name != "café" {
		t.Errorf("split into %q and %q", class, name)
	}
}

func TestParseNamesWhyItRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                      "not a JUnit report",
		"ok 1 <testsuite/>":     "not a JUnit report",
		"<coverage/>":           "not a JUnit report",
		report[:len(report)/2]:  "truncated at line",
		report[:len(report)-20]: "truncated at line",
		"<testsuite><a <":       "not well-formed",
		strings.Repeat("<testsuite>", MaxDepth+1): "deeper than the limit",
	} {
		if _, err := Parse(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
	for want, input := range map[string]limitedInput{"256 MiB": {total: MaxSize + 1}, "32 MiB": {token: MaxText + 1}} {
		if _, err := input.Read(nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func zipped(t *testing.T, fill func(*zip.Writer)) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	fill(archive)
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestParseArchive(t *testing.T) {
	files := func(pairs ...string) []byte {
		return zipped(t, func(archive *zip.Writer) {
			for i := 0; i < len(pairs); i += 2 {
				file, _ := archive.Create(pairs[i])
				_, _ = io.WriteString(file, pairs[i+1])
			}
		})
	}
	claiming := func(count int, size uint64) []byte {
		return zipped(t, func(archive *zip.Writer) {
			for range count {
				_, _ = archive.CreateRaw(&zip.FileHeader{Name: "a.xml", UncompressedSize64: size})
			}
		})
	}
	for name, c := range map[string]struct {
		data    []byte
		runs    int
		problem string
	}{
		"unzipped":  {[]byte(report), 1, ""},
		"mixed":     {files("a.xml", report, "sub/B.XML", report, "coverage.xml", "<coverage/>", "log.txt", "ok"), 2, ""},
		"one cut":   {files("a.xml", report, "cut.xml", report[:200]), 1, `"cut.xml": the JUnit report is truncated`},
		"no report": {files("log.txt", "ok"), 0, "no JUnit report"},
		"cut zip":   {files("a.xml", report)[:100], 0, "truncated or damaged"},
		"too big":   {claiming(3, MaxUnpacked/2), 0, "unpack to more"},
		"too many":  {claiming(MaxEntries+1, 0), 0, "20000 files"},
	} {
		runs, err := ParseArchive(bytes.NewReader(c.data), int64(len(c.data)))
		if len(runs) != c.runs || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%s: got %d runs and %v", name, len(runs), err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(report))
	f.Fuzz(func(t *testing.T, data []byte) {
		runs, _ := ParseArchive(bytes.NewReader(data), int64(len(data)))
		for _, run := range runs {
			for _, result := range run.Failed() {
				if result.Failure == nil {
					t.Fatalf("%s failed without a failure", result.Name)
				}
			}
		}
	})
}
