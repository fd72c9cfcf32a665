package protocol

// The alarms of etcd.
const (
	AlarmNoSpace = "NOSPACE"
	AlarmCorrupt = "CORRUPT"
)

// CorruptRemedy says what to do about AlarmCorrupt, which planeguard leaves to a person.
const CorruptRemedy = "restore a snapshot, or stop the member that etcd's log names, and then run etcdctl member " +
	"remove and etcdctl alarm disarm"

// SnapshotFolder is where each member keeps the snapshots from before anything is removed or compacted.
const SnapshotFolder = "/var/lib/planeguard/snapshots"

// Care is one kind of work that the agents do on etcd unattended.
type Care string

// The kinds of Care.
const (
	Defragment         Care = "Defragment"
	RemoveStaleMembers Care = "RemoveStaleMembers"
	RecoverSpace       Care = "RecoverSpace"
)

const (
	nearlyFullPercent = 80
	// A file of worthwhileBytes with unusedPercent to gain is defragmented, as under OpenShift. So is one that is
	// nearly full, if that gains roomPercent of the quota.
	worthwhileBytes, unusedPercent, roomPercent = 100 << 20, 45, 10
)

// Database is one etcd member's, in bytes.
type Database struct {
	// Size is that of its file, which is what counts against the Quota. InUse is what a defragmentation would leave.
	Size  int64 `json:"size"`
	InUse int64 `json:"inUse"`
	// Quota is zero if it is not known.
	Quota int64 `json:"quota,omitempty"`
}

// Fills reports whether the bytes are at least that share of a known quota.
func (d Database) Fills(bytes, percent int64) bool {
	return d.Quota > 0 && bytes*100 >= d.Quota*percent
}

// IsNearlyFull reports whether it is time to warn.
func (d Database) IsNearlyFull() bool { return d.Fills(d.Size, nearlyFullPercent) }

// NeedsDefragmenting reports whether the gain is worth a turn.
func (d Database) NeedsDefragmenting() bool {
	unused := d.Size - d.InUse
	return d.Size >= worthwhileBytes && unused*100 >= d.Size*unusedPercent ||
		d.IsNearlyFull() && d.Fills(unused, roomPercent)
}

// IsCloseTo reports whether a report of the other reading can stand. Each change of a report is a write to etcd, so the
// sizes are kept only to within a hundredth of the quota.
func (d Database) IsCloseTo(other Database) bool {
	const unknownQuota = 2 << 30
	step := d.Quota / 100
	if step == 0 {
		step = unknownQuota / 100
	}
	isClose := func(a, b int64) bool { return max(a-b, b-a) < step }
	return other.Size > 0 && d.Quota == other.Quota && isClose(d.Size, other.Size) && isClose(d.InUse, other.InUse) &&
		d.IsNearlyFull() == other.IsNearlyFull() && d.NeedsDefragmenting() == other.NeedsDefragmenting()
}
