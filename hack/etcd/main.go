// Command etcd is the etcd server that the test clusters run. The packaged builds are too old for kubeadm.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
