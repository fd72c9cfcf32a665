package protocol

import (
	"time"

	"github.com/planeguard/planeguard/internal/kube"
)

// WarnOfExpiry is how long before its end a certificate is warned of.
const WarnOfExpiry = 30 * 24 * time.Hour

// These certificates are not named after the operand that serves them.
const (
	EtcdServerCertificate = "etcd-server"
	EtcdPeerCertificate   = "etcd-peer"
)

// Certificate is one that an agent has read.
type Certificate struct {
	Name        string    `json:"name"`
	NotAfter    time.Time `json:"notAfter"`
	IsAuthority bool      `json:"isAuthority,omitempty"`
	// ReadFor repeats [Config.Runs] as that was when the certificate was last read.
	ReadFor string `json:"readFor,omitempty"`
}

// ExpiresSoon reports whether it is time to warn.
func (c Certificate) ExpiresSoon(now time.Time) bool { return c.NotAfter.Sub(now) <= WarnOfExpiry }

// Start is the controller's record of an operand's present run. An operand keeps some certificates until it restarts,
// and serves none of those, so they are taken to be as old as the oldest that its node has served during the run.
type Start struct {
	// Run changes whenever the operand restarts.
	Run string `json:"run"`
	// NotAfter is that oldest certificate's. It is zero until one has been read.
	NotAfter time.Time `json:"notAfter,omitzero"`
}

// Runs changes whenever any operand restarts. The agent then reads the certificates again.
func (c Config) Runs() string {
	runs := map[string]string{}
	for operand, start := range c.Starts {
		runs[operand] = start.Run
	}
	return kube.Digest(kube.JSON(runs))
}
