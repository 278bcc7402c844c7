package gpu

import (
	"cmp"
	"slices"

	"github.com/retrial-ci/retrial/internal/protocol"
)

// applicationXids are those for which NVIDIA's Kubernetes device plugin keeps a card in service.
var applicationXids = []int{13, 31, 43, 45, 68, 109}

var xidMeanings = map[int]string{
	13:  "exception in the graphics engine, such as an access out of range",
	31:  "page fault in GPU memory",
	43:  "the GPU stopped the program after a fault",
	45:  "clean-up after a program was killed or had an error",
	48:  "double-bit ECC error",
	63:  "a memory row or page was marked for replacement",
	64:  "a memory row or page could not be replaced",
	68:  "exception in the video decoder",
	74:  "NVLink error",
	79:  "the GPU fell off the bus",
	92:  "high rate of single-bit ECC errors",
	94:  "contained memory error",
	95:  "uncontained memory error",
	109: "a context switch timed out",
	119: "the GPU's system processor timed out",
	120: "error in the GPU's system processor",
}

func describeXid(code int) protocol.Xid {
	return protocol.Xid{Code: code, Meaning: cmp.Or(xidMeanings[code], "see NVIDIA's Xid catalog"), Application: slices.Contains(applicationXids, code)}
}

// throttling names NVML's reasons for slowed clocks, without idling and the owner's settings.
func throttling(mask uint64) []string {
	var names []string
	for _, reason := range []struct {
		bit  uint64
		name string
	}{{4, "power cap"}, {8, "hardware slowdown"}, {32, "thermal slowdown"}, {64, "hardware thermal slowdown"}, {128, "power brake"}} {
		if mask&reason.bit != 0 {
			names = append(names, reason.name)
		}
	}
	return names
}
