function keys = exportTrees(varargin)
    % EXPORTTREES Export each value as it is, and give the tickets.

    keys = cellfun(@(value) gpuferry.exportArray(value), varargin, 'UniformOutput', false);
end
