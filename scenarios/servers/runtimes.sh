# shellcheck shell=bash disable=SC2034,SC2154 # stage reads target, and sets variant and pid
# A deadlock in a runtime whose own threads native stacks do not show. It must never pass for healthy.
# Debian packages: python3 golang-go default-jdk-headless

case $variant in
python)
	need /usr/bin/python3
	launch log /usr/bin/python3 -c 'import threading
lock = threading.Lock()
with lock:
    worker = threading.Thread(target=lock.acquire)
    worker.start()
    print("ready", flush=True)
    worker.join(300)'
	;;
go)
	need go
	cat >main.go <<'GO'
package main

import ("os"; "sync"; "time")

func main() {
	var mutex sync.Mutex
	mutex.Lock()
	go mutex.Lock()
	os.Stdout.WriteString("ready\n")
	time.Sleep(300 * time.Second)
}
GO
	GOCACHE=$PWD/cache GOPATH=$PWD/go GOPROXY=off go build -ldflags=-s -o app main.go
	launch log ./app
	;;
java)
	need java
	cat >App.java <<'JAVA'
public class App {
	public static synchronized void main(String[] arguments) throws Exception {
		Thread worker = new Thread(() -> { synchronized (App.class) {} });
		worker.start();
		while (worker.getState() != Thread.State.BLOCKED) Thread.yield();
		System.out.println("ready");
		worker.join(300000);
	}
}
JAVA
	launch log java -Xint -Xmx64m -XX:+UseSerialGC -XX:-UsePerfData App.java
	;;
esac
target=$pid
poll grep -q ^ready log
poll at_rest
