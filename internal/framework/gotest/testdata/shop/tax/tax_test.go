package tax

import (
	"fmt"
	"testing"
)

func TestBalance(t *testing.T) {}

func Example() {
	fmt.Println("20")
	// Output: 20
}
