package shop

import (
	"fmt"
	"testing"
)

var rate = 1

func TestRescale(t *testing.T) { rate = 100 }

func TestBalance(t *testing.T) {
	t.Log("opening the ledger")
	if rate != 1 {
		t.Errorf("balance at %p: got %d, want 1", &rate, rate)
	}
	t.Log("closing the ledger")
}

func TestParse(t *testing.T) {
	for _, text := range []string{"plain", "a - b [c]", "dup", "dup", "x/y"} {
		t.Run(text, func(t *testing.T) {
			fmt.Print("no line end")
			if text != "plain" && rate != 1 {
				t.Fatalf("cannot parse %q", text)
			}
		})
	}
}

func TestSkip(t *testing.T) { t.Skip("no GPU") }
