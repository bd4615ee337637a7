function expectRoundTrip(varargin)
    % EXPECTROUNDTRIP Assert that each value comes back as it was, alone and inside a tree.

    for value = [varargin, {struct('all', {varargin})}]
        key = gpuferry.exportArray(value{1});
        expectTree(gpuferry.importArray(key, 'Release', true), value{1});
    end
end
