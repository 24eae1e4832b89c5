#!/usr/bin/env bash
# The hook gives the commit's tests the developer's node_modules, and none of the work tree's code.
. suites/lib/hook.sh

code=packages/lib/index.js
echo node_modules | put .gitignore
echo '{"dependencies": {"copied": "file:packages/lib"}}' | put package.json
echo 'exports.ok = true' | put "$code"
echo 'require("nested")' | put packages/app/index.js
echo '{}' | put packages/app/package.json
echo '' | put packages/app/node_modules/nested/index.js
# Installed code that loads the project's, as a test runner or a plugin host does.
put node_modules/runner/cli.js << 'JS'
#!/usr/bin/env node
require(process.cwd() + "/packages/app")
require("fs").appendFileSync(__dirname + "/log", "ran")
process.exit(require(process.argv[2]).ok ? 0 : 1)
JS
echo '' | put node_modules/runner/log
chmod +x "$project/node_modules/runner/cli.js"
mkdir "$project/node_modules/.bin" "$project/node_modules/@app"
ln -s ../runner/cli.js "$project/node_modules/.bin/runner"
ln -s ../../packages/lib "$project/node_modules/@app/lib"
ln -s "$project/packages/lib" "$project/node_modules/absolute"
may_log='allow.write = ["node_modules/runner/log"]'
write_test 'node_modules/.bin/runner @app/lib' "$may_log"
install_hook
before=$(state "$project/node_modules")

judges() {
  judges_the_commit "$code" 'exports.ok = true' 'exports.ok = false' "$@"
}

check "a workspace's link" judges
write_test 'runner absolute' "$may_log"
check "a full link, and .bin on the PATH" judges "PATH=$project/node_modules/.bin:\$PATH"
check "node_modules is not written to" prints "$before" state "$project/node_modules"

echo 'exports.ok = true' | put node_modules/copied/index.js
write_test 'node_modules/.bin/runner copied' "$may_log"
check "a copied package" judges
check "from a clean work tree too" exits 1 '1 failed' push "$code" 'exports.ok = false' 'exports.ok = false'
