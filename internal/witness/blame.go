package witness

// A Comparison is one exercise, as each way of reaching the card saw it.
type Comparison struct {
	Name        string       `json:"name"`
	Instruction string       `json:"instruction"`
	LibCUDA     *Observation `json:"libcuda,omitempty"`
	Doorbell    *Observation `json:"doorbell,omitempty"`
	// Culprit is empty where all agree.
	Culprit Culprit `json:"culprit,omitempty"`
}

// A Culprit is the part that is wrong.
type Culprit string

// The culprits. The strings are those of the JSON output.
const (
	// Simulator means that the card does not do what the simulator does.
	Simulator Culprit = "simulator"
	// Backend means that the card agrees with the simulator under libcuda, and not under our backend.
	Backend Culprit = "backend"
	// Witness means that the card agrees with the simulator only under our backend.
	Witness Culprit = "witness"
	// Unknown means that there is too little evidence, or that no two of the three agree.
	Unknown Culprit = "unknown"
)

// Add records what the runner of that name saw, and judges afresh.
func (c *Comparison) Add(runner string, o Observation) {
	if runner == libCUDAName {
		c.LibCUDA = &o
	} else {
		c.Doorbell = &o
	}
	c.Culprit = blame(c.LibCUDA, c.Doorbell)
}

// Faulted names the exercises that ended in an error through libcuda.
func Faulted(comparisons []*Comparison) (names []string) {
	for _, c := range comparisons {
		if c.LibCUDA != nil && c.LibCUDA.Error != "" {
			names = append(names, c.Name)
		}
	}
	return names
}

func blame(theirs, ours *Observation) Culprit {
	switch {
	case theirs == nil && ours.Agrees():
		return ""
	case theirs == nil:
		return Unknown
	case ours == nil && theirs.Error != "":
		return Unknown // Our cubin may be at fault, or the instruction in it.
	case ours == nil, ours.Digest == theirs.Digest: // Two errors have the same, empty digest.
		if theirs.Agrees() {
			return ""
		}
		return Simulator
	case theirs.Agrees():
		return Backend
	case ours.Agrees():
		return Witness
	}
	return Unknown
}
