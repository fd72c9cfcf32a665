package protocol

import "time"

// RebootUnitName is that of the systemd unit which makes a reboot wait for its turn. It is also the owner of that lock.
const RebootUnitName = "planeguard-reboot.service"

// MaxRebootWait leaves five minutes for the rest of the shutdown, before reboot.target forces the reboot.
const MaxRebootWait = 25 * time.Minute

// The unit speaks HTTP to the agent of its node. It may be some releases older or newer.
const (
	// RebootSocket is abstract, so that the agent needs no host path.
	RebootSocket = "@planeguard/member-agent"
	// UnitPath takes a [RebootUnit], which the agent reports until the unit closes the connection.
	UnitPath = "/v1/unit"
	// BeginPath asks for the turn until the unit closes the connection. It answers with a series of [RebootProgress].
	BeginPath = "/v1/begin"
	// EndPath ends the turn of an earlier reboot.
	EndPath = "/v1/end"
	// TurnsPath passes while the record of turns can be read.
	TurnsPath = "/v1/turns"
)

// RebootUnit is what the unit says of itself.
type RebootUnit struct {
	// Problem says why a reboot would take the member down before its turn all the same, or is "".
	Problem string `json:"problem,omitempty"`
}

// RebootProgress is how far the request for a reboot's turn has come.
type RebootProgress struct {
	Granted    bool   `json:"granted,omitempty"`
	WaitingFor string `json:"waitingFor,omitempty"`
}
