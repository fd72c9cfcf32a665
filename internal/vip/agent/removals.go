package agent

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/planeguard/planeguard/internal/controller/message"
)

const (
	// removalMemory is how long a removal is reported.
	removalMemory = time.Minute
	// reloadTime is how long a step down may be the work of a reload.
	reloadTime = 2 * time.Second
)

// removals finds the addresses that something else has taken off the interface. keepalived puts them back within a few
// adverts, and tells nobody. Only its log shows it: a master steps down, and no other router's advert has made it.
type removals struct {
	mu         sync.Mutex
	at         map[string]time.Time
	reloadedAt time.Time
}

var instanceLogLine = regexp.MustCompile(`\(([0-9a-f.:]+)\) (Entering .*|Master received advert)`)

// follow copies keepalived's log until that ends.
func (r *removals) follow(log io.ReadCloser, to io.Writer) {
	defer log.Close()
	masters := map[string]bool{}
	for lines := bufio.NewScanner(log); lines.Scan(); {
		fmt.Fprintln(to, lines.Text())
		found := instanceLogLine.FindStringSubmatch(lines.Text())
		if found == nil {
			continue
		}
		address, event := found[1], strings.TrimSpace(found[2])
		r.mu.Lock()
		if event == "Entering BACKUP STATE" && masters[address] && time.Since(r.reloadedAt) > reloadTime {
			r.at[address] = time.Now()
		}
		r.mu.Unlock()
		masters[address] = event == "Entering MASTER STATE"
	}
}

func (r *removals) expectReload() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reloadedAt = time.Now()
}

// warning returns "" if there has been none lately.
func (r *removals) warning() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.at, func(_ string, at time.Time) bool { return time.Since(at) > removalMemory })
	if len(r.at) == 0 {
		return ""
	}
	return fmt.Sprintf("something else, such as NetworkManager or a DHCP client, has removed %s from its interface",
		message.List(slices.Collect(maps.Keys(r.at))))
}
