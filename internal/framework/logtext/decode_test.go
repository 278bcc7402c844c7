package logtext

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

func TestALogBeyondTheLimitIsRefused(t *testing.T) {
	if _, err := io.ReadAll(&limited{from: strings.NewReader("12345"), left: 4}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	if _, err := Decode(hugeFile{}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a huge file gives %v", err)
	}
}

// hugeFile must be refused by its size alone.
type hugeFile struct{ io.Reader }

func (hugeFile) Size() int64 { return MaxBytes + 1 }

func TestWhatOnlyLooksLikeAPrefixStays(t *testing.T) {
	want := []string{"1: [ RUN      ] A.B", "[ RUN      ] A.B", "[1/2] Building", "^[[:alpha:]]+", "#12 frame", "12:34 left", "ok  \ta\t0.1s"}
	var got []string
	splitter := NewSplitter(func(line Line) { got = append(got, string(line.Text)) })
	_, _ = splitter.Write([]byte(strings.Join(want, "\n")))
	if splitter.Flush(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOpenMPIsCutLinesAreMended(t *testing.T) {
	var got []string
	splitter := NewSplitter(func(line Line) { got = append(got, fmt.Sprint(line.Rank, " ", string(line.Text))) })
	_, _ = splitter.Write([]byte("[1,0]<stdout>:test_a [1,1]<stdout>:test_a [1,0]<stdout>:PASSED\n[1,1]<stdout>:FAILED\n[1,1]<stdout>:test_b [1,0]<stderr>:gone\n"))
	if splitter.Flush(); !slices.Equal(got, []string{"0 test_a PASSED", "1 test_a FAILED", "0 gone", "1 test_b "}) {
		t.Errorf("got %q", got)
	}
}
