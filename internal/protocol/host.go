package protocol

// Host describes a runner's machine.
type Host struct {
	Kernel string `json:"kernel"`
	Arch   string `json:"arch"`
	CPU    string `json:"cpu"`
	Cores  int    `json:"cores"`
	GPUs   []GPU  `json:"gpus,omitempty"`
	// InfiniBand maps each port, as "mlx5_0/1", to its rate and link layer.
	InfiniBand map[string]string `json:"infiniband,omitempty"`
	// Diagnostics maps commands, rocm-smi among them, to their output.
	Diagnostics map[string]string `json:"diagnostics,omitempty"`
}

// GPU is one card.
type GPU struct {
	Index       int    `json:"index"`
	UUID        string `json:"uuid"`
	Model       string `json:"model"`
	Driver      string `json:"driver"`
	MemoryBytes uint64 `json:"memory_bytes"`
}

// GPUUsage is what one card did during a trial. Memory is in bytes, without the driver's reserve.
type GPUUsage struct {
	GPU
	Before uint64 `json:"before"`
	Peak   uint64 `json:"peak"`
	// After is read when the tests have ended and before what they left running is killed.
	After   uint64         `json:"after"`
	Samples []MemorySample `json:"samples,omitempty"`
	// Processes were on the card at some time during the trial.
	Processes []GPUProcess `json:"processes,omitempty"`
	// ECCCorrected and ECCUncorrected count the errors that were new in the trial.
	ECCCorrected   uint64 `json:"ecc_corrected,omitempty"`
	ECCUncorrected uint64 `json:"ecc_uncorrected,omitempty"`
	// Throttling names the reasons for slowed clocks. Idling is none.
	Throttling []string `json:"throttling,omitempty"`
	Xids       []Xid    `json:"xids,omitempty"`
	// Stranger says that a process outside the trial used the card.
	Stranger bool `json:"stranger,omitempty"`
	// Fault describes a hardware fault, a lost card or a hung driver.
	Fault string `json:"fault,omitempty"`
}

// MemorySample is a card's used memory at a time since the trial began.
type MemorySample struct {
	Seconds float64 `json:"seconds"`
	Bytes   uint64  `json:"bytes"`
}

// GPUProcess is a process with its peak of device memory.
type GPUProcess struct {
	PID   int    `json:"pid"`
	Bytes uint64 `json:"bytes"`
}

// Xid is an error event from the driver.
type Xid struct {
	Code    int    `json:"code"`
	Meaning string `json:"meaning"`
	// Application says that the program is at fault and not the card.
	Application bool `json:"application"`
}
