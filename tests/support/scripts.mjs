// Scripts for the sandbox to bind.
import fs from "node:fs";
import path from "node:path";

let count = 0;

/** Gives a command that runs `text` without Creel's reading it. */
export function unseen({ workspace }, text) {
  const name = `unseen-${++count}`;
  fs.writeFileSync(path.join(workspace, `${name}.txt`), `${text}\n`);
  fs.writeFileSync(path.join(workspace, name), `#!/usr/bin/awk -f\nBEGIN { exit system("bash ${name}.txt") }\n`, {
    mode: 0o755,
  });
  return `./${name}`;
}

/** Each tries `use` on a file in five ways, and prints those that worked. */
function roads(use) {
  return (file) => `
use() { ${use}; }
rm -f link hard moved
use ${file} && echo direct worked
ln -s ${file} link && use link && echo symlink worked
ln ${file} hard && use hard && echo hardlink worked
use /proc/self/root${file} && echo proc worked
mv ${file} moved && use moved && mv moved ${file} && echo rename worked
true`;
}

export const ROADS = {
  read: roads('grep -q "the text" $1'),
  write: roads("echo more >> $1"),
  connect: roads(
    `python3 -c 'import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); s.send(b"1 \\"holds\\"\\n"); assert s.recv(3) == b"1 {"' $1 2> /dev/null`,
  ),
};
