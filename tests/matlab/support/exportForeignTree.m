function exportForeignTree(name, which)
    % EXPORTFOREIGNTREE Export from C one of the trees of export_foreign_tree.c.

    program = fullfile(fileparts(mfilename('fullpath')), 'export_foreign_tree');
    skipUnless(exist(program, 'file'), 'export_foreign_tree is not built');
    [status, output] = system(sprintf('"%s" %s %s', program, name, which));
    assert(status == 0, 'export_foreign_tree failed: %s', output);
end
